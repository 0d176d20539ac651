# The faces in one image. Every processed image produces one array, even an empty one.

std_msgs/Header header  # the image's
uint32 image_width      # pixels
uint32 image_height     # pixels
Face[] faces
