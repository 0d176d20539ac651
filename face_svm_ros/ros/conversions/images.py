"""Images and camera models to and from messages."""

from typing import Any

import numpy as np
from cv_bridge import CvBridge
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from face_svm_ros.errors import InputError
from face_svm_ros.media.decoder import KEY_FRAME_ERROR, ImageDecoder, get_stamp_and_frame_id
from face_svm_ros.media.images import check_size
from face_svm_ros.vision.camera import PinholeCameraModel
from face_svm_ros.vision.tile import Pixels

_BRIDGE = CvBridge()
_BRIDGE_CHANNEL_COUNTS = {"bgr8": 3, "rgb8": 3, "bgra8": 4, "rgba8": 4}
_SINGLE_CHANNEL_ENCODINGS = {1: "mono8", 2: "16UC1", 4: "32FC1"}  # By item size; 2 and 4 are depth.


def image_from_message(message: Any, decoder: ImageDecoder | None = None) -> Pixels:
    """Return a BGR or grayscale image.

    cv_bridge shears padded rows and misreads other encodings, so `decoder` handles those.
    """
    if isinstance(message, Image) and message.encoding in _BRIDGE_CHANNEL_COUNTS:
        check_size(message.width, message.height)
        row_bytes = message.width * _BRIDGE_CHANNEL_COUNTS[message.encoding]
        is_packed = message.step == row_bytes and len(message.data) == row_bytes * message.height
        if is_packed and not message.is_bigendian:
            target_encoding = "passthrough" if message.encoding == "bgr8" else "bgr8"
            return _BRIDGE.imgmsg_to_cv2(message, target_encoding)
    return (decoder or ImageDecoder()).decode(message)


def images_from_packet(message: Any, decoder: ImageDecoder) -> list[tuple[Header, Pixels]]:
    """Return the images that a video packet completes. With B-frames, they are earlier packets'."""
    results = decoder.decode_packet(message)
    images = [(get_header(source), image) for source, image in results if image is not None]
    if results and not images:
        raise InputError(KEY_FRAME_ERROR)
    return images


def image_to_message(image: Pixels, header: Header) -> Image:
    rows, columns = image.shape[:2]
    encoding = "bgr8" if image.ndim == 3 else _SINGLE_CHANNEL_ENCODINGS[image.itemsize]
    message = Image(header=header, height=rows, width=columns, encoding=encoding)
    message.is_bigendian = int(image.dtype.byteorder == ">")
    message.step = image[0].nbytes
    message.data.frombytes(image.tobytes())  # Assigning an ndarray would convert item by item.
    return message


def camera_to_message(camera: PinholeCameraModel, header: Header) -> CameraInfo:
    """The camera must have no distortion."""
    return CameraInfo(
        header=header,
        width=camera.width,
        height=camera.height,
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=[camera.fx, 0.0, camera.cx, 0.0, camera.fy, camera.cy, 0.0, 0.0, 1.0],
        r=np.eye(3).ravel(),
        p=[camera.fx, 0.0, camera.cx, 0.0, 0.0, camera.fy, camera.cy, 0.0, 0.0, 0.0, 1.0, 0.0],
    )


def get_header(message: Any) -> Header:
    stamp, frame_id = get_stamp_and_frame_id(message)
    return getattr(message, "header", None) or Header(stamp=stamp, frame_id=frame_id)
