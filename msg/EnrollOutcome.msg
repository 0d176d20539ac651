# The machine-readable result of an enrollment.

uint8 NONE=0               # success
uint8 BAD_REQUEST=1        # such as an empty name
uint8 NO_FACE=2            # no face is in view, or the requested track is not
uint8 SEVERAL_FACES=3      # specify a track, or send an image with one face
uint8 UNFIT_FACE=4         # low image quality, or the face is turned away or occluded
uint8 BUSY=5               # that track is already being enrolled
uint8 TIMED_OUT=6
uint8 FACE_LOST=7
uint8 PERSON_CHANGED=8     # another person replaced the tracked face
uint8 CANCELLED=9
uint8 ALREADY_ENROLLED=10  # the face is already enrolled as `conflict`
uint8 NAME_TAKEN=11        # the name belongs to `conflict`, whose face does not match
uint8 UNAVAILABLE=12       # the gallery cannot be used or is full, or the node is not active

uint8 failure    # one of the constants above
string conflict  # the enrolled name that conflicts with the request, if any
string name      # the name as it was stored, in the letter case that the gallery already had
string similar   # on success: an enrolled person who is easily confused with this new one, if any
