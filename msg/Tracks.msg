# From detection back to segmentation, which then takes the next image.

std_msgs/Header header  # the image's
uint64 ticket           # the sequence number from Frame.ticket
Track[] tracks          # includes tentative tracks
