import cv2
import pytest
from sensor_msgs.msg import CompressedImage, Image

from face_svm_ros.media.scenes import create_sprites, create_wall_image
from face_svm_ros.ros.conversions.images import image_from_message, image_to_message
from face_svm_ros.ros.nodes.anonymizer import AnonymizerNode


@pytest.mark.parametrize("look_ahead", [0.0, 0.5])
def test_node_publishes_only_masked_images(harness, look_ahead):
    """The tracking parameters, which a shared file may set, must not hide this small face."""
    image = create_wall_image(192, 96)
    create_sprites(30)[0].draw(image, 48, 40)
    raw = harness.collect_messages(Image, "anonymized_image")
    compressed = harness.collect_messages(CompressedImage, "anonymized_image/compressed")
    harness.add_node(AnonymizerNode, look_ahead=look_ahead, min_face=100, min_score=1.0)
    camera = harness.connect_publisher(Image, "image")

    unreadable = image_to_message(image, harness.create_next_header())
    unreadable.encoding = "yuv410"
    camera.publish(unreadable)
    harness.wait_for_status("anonymizer", lambda _, values: values["refused"] == "1")
    header = harness.create_next_header()
    camera.publish(image_to_message(image, header))
    harness.wait_until(lambda: raw and compressed)

    for (message,) in raw, compressed:
        masked = image_from_message(message)
        assert message.header == header
        assert masked[30:56, 38:58].max() <= 8
        assert cv2.absdiff(masked[:, 144:], image[:, 144:]).mean() < 3
