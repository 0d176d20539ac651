# The current visitors, in order of arrival. Latched, and published on change.

std_msgs/Header header  # of the image that caused the change
Visitor[] people
