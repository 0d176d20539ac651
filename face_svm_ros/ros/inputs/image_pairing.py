"""Pairs each `FaceArray` with the image that has the same header."""

from collections import deque
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from std_msgs.msg import Header

from face_svm_ros.media.decoder import is_video
from face_svm_ros.ros.conversions.images import get_header, image_from_message, images_from_packet
from face_svm_ros.ros.inputs.image_subscription import (
    create_image_decoder,
    create_image_subscription,
)
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.vision.tile import Pixels

_IMAGE_BUFFER_SIZE = 15  # At 30 Hz, the faces may arrive 0.5 s after their image.


class ImageSynchronizer:
    """Buffers the latest images, since a request may precede or follow its image."""

    def __init__(self, node: ManagedNode) -> None:
        self._decoder = create_image_decoder(node)
        self._request: tuple[Header, Callable[[Pixels], None]] | None = None
        self._images: deque[tuple[Header, Callable[[], Pixels]]] = deque(maxlen=_IMAGE_BUFFER_SIZE)
        self._subscription = create_image_subscription(node, self._on_image, depth=4)

    def poll(self, enabled: bool) -> None:
        """Subscribe to the images only while `enabled`."""
        self._subscription.poll(enabled)
        if not enabled:
            self._images.clear()

    def request_image(self, header: Header, callback: Callable[[Pixels], None]) -> None:
        """Call `callback` with the image that has `header`. This replaces a pending request."""
        self._request = header, callback
        self._match_pair()

    def close(self) -> None:
        self.poll(enabled=False)

    def _on_image(self, message: Any, _: Any) -> None:
        if is_video(message):  # Video frames depend on earlier ones, so none can be skipped.
            for header, image in images_from_packet(message, self._decoder):
                self._images.append((header, image.view))
        else:
            decode = cache(partial(image_from_message, message, self._decoder))
            self._images.append((get_header(message), decode))
        self._match_pair()

    def _match_pair(self) -> None:
        request = self._request
        for header, decode in reversed(self._images):
            if request and header == request[0]:
                self._request = None
                request[1](decode())
                return
