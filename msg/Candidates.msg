# From pose to detection.

std_msgs/Header header  # the image's
Frame frame
Candidate[] candidates
