# The signals of the faces in one image, in the order of its FaceArray. Published only while subscribed.

std_msgs/Header header  # the image's
FaceSignals[] faces
