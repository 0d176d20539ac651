# A person who has arrived and not left.

string person     # as in Face
string name       # empty unless identity is KNOWN
uint64 track_id   # the person's latest track
uint8 identity    # as in Face, when the person was last seen
string candidate  # as in Face, when the person was last seen
