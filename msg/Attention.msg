# The target of the pan-tilt head. Latched, and published on change.

std_msgs/Header header  # of the image that caused the change
uint64 track_id         # 0: no target
string person           # as in Face
string name
bool arrived            # the head points at the target, or as near as its joint limits allow
