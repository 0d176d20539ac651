# From detection to recognition.

std_msgs/Header header  # the image's
Frame frame
Detection[] detections
Track[] tracks  # includes tentative tracks
