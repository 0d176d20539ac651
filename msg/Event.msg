# A change in a visit. While the node runs, each visit has one ARRIVED, at most one NAMED, and one
# LEFT. A node that is killed sends no LEFT; when it restarts, it publishes an empty `present`.

uint8 ARRIVED=0
uint8 NAMED=1  # a visitor who arrived as a stranger was identified, and so has a new id
uint8 LEFT=2

std_msgs/Header header  # the image's
uint8 kind              # one of the constants above
string person           # as in Face
string name             # empty unless identity is KNOWN
uint64 track_id         # the person's latest track
string was              # for NAMED: the stranger's id under which they arrived
uint8 identity          # as in Face
string candidate        # as in Face
