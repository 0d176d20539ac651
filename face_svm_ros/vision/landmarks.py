"""Projects the mean face's five landmarks at any pose. Points are complex numbers, x + yj."""

from face_svm_ros.vision.head import Head, compute_cos_sin

# x (right), y (down) and z (out of the face) from the head's center, in head heights.
# Fitted to the training faces.
_MEAN_LANDMARKS = (
    (-0.175, -0.143, 0.192),
    (0.175, -0.143, 0.192),
    (0.0, 0.039, 0.355),
    (-0.147, 0.217, 0.201),
    (0.147, 0.217, 0.201),
)


def project_mean_landmarks(head: Head) -> list[complex]:
    """Return the landmarks at `head`'s local pitch and yaw, in head heights from its center."""
    cos_pitch, sin_pitch = compute_cos_sin(head.local_pitch)
    cos_yaw, sin_yaw = compute_cos_sin(head.local_yaw)
    return [
        complex(x * cos_yaw + z * sin_yaw, y * cos_pitch + (z * cos_yaw - x * sin_yaw) * sin_pitch)
        for x, y, z in _MEAN_LANDMARKS
    ]


def compute_head_transform(head: Head) -> complex:
    """Return the factor that scales and rotates a projected landmark to an offset in pixels."""
    cos, sin = compute_cos_sin(head.roll)
    return head.height * complex(cos, -sin)
