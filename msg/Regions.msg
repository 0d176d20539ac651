# From segmentation to pose: the image regions to search.

std_msgs/Header header  # the image's
Frame frame
SweepRegion[] swept
TrackRegion[] tracked
