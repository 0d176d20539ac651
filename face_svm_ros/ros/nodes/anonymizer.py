"""The anonymizer node: `image` to `anonymized_image`, with every face masked."""

from contextlib import ExitStack
from typing import Any

from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from face_svm_ros.anonymization.anonymizer import Anonymizer
from face_svm_ros.anonymization.masks import MaskedImage
from face_svm_ros.errors import InputError
from face_svm_ros.media.images import encode_jpeg
from face_svm_ros.messages.faces import stamp_to_seconds
from face_svm_ros.ros.conversions.images import image_to_message
from face_svm_ros.ros.inputs.camera_input import CameraInput
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.ros.runtime.settings import AnonymizerSettings
from face_svm_ros.vision.tile import Pixels

_OUTPUT_TOPIC = "anonymized_image"
_JPEG_QUALITY = 90


class AnonymizerNode(ManagedNode[AnonymizerSettings]):
    """Publishes only images that it has searched. Under load it drops the others."""

    def __init__(self, **options: Any) -> None:
        super().__init__("anonymizer", **options)

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        topic = self.resolve_topic_name(_OUTPUT_TOPIC)
        if topic == self.resolve_topic_name("image"):
            raise InputError(f"image and {_OUTPUT_TOPIC} are both remapped to {topic}")
        self._create_anonymizer()
        self._raw_publisher = self.create_managed_publisher(Image, _OUTPUT_TOPIC)
        self._jpeg_publisher = self.create_managed_publisher(CompressedImage, f"{topic}/compressed")

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self._has_new_frame = False
        self._camera_input = CameraInput(self, self._on_frame, self._flush_frames)
        cleanup_stack.callback(self._flush_frames)
        cleanup_stack.callback(self._camera_input.close)

    def apply_parameters(self) -> None:
        if self.settings.camera_roll != self._camera_roll:
            self._flush_frames()
            self._create_anonymizer()

    def on_tick(self) -> None:
        self._camera_input.poll()
        if not self._has_new_frame:  # The camera has stopped, so no later frame will release them.
            self._flush_frames()
        self._has_new_frame = False

    def _create_anonymizer(self) -> None:
        self._anonymizer = Anonymizer[Header](self.settings, self.settings.look_ahead)
        self._camera_roll = self.settings.camera_roll

    def _on_frame(self, image: Pixels, header: Header) -> None:
        self._has_new_frame = True
        for result in self._anonymizer.add_frame(header, image, stamp_to_seconds(header.stamp)):
            self._publish_frame(*result)

    def _flush_frames(self) -> None:
        for result in self._anonymizer.flush_frames():
            self._publish_frame(*result)

    def _publish_frame(self, header: Header, masked_image: MaskedImage) -> None:
        image = masked_image.render_image()
        if self._raw_publisher.get_subscription_count():
            self._raw_publisher.publish(image_to_message(image, header))
        if self._jpeg_publisher.get_subscription_count():
            image_format, data = encode_jpeg(image, _JPEG_QUALITY)
            message = CompressedImage(header=header, format=image_format)
            message.data.frombytes(data.tobytes())
            self._jpeg_publisher.publish(message)
        self.diagnostics.record_frame(stamp_to_seconds(header.stamp))
