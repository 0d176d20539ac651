"""Random heads for property tests."""

from hypothesis import strategies as st

from face_svm_ros.vision.head import Head

HEADS = st.builds(
    Head,
    x=st.floats(0, 300),
    y=st.floats(0, 300),
    height=st.floats(40, 90),
    width=st.floats(30, 40),
    roll=st.floats(-170, 170),
    local_pitch=st.floats(-60, 60),
    local_yaw=st.floats(-85, 85),
)
