# The social signals of one face in one image.

# The bits of `known`.
uint16 KNOWN_LANDMARKS=1
uint16 KNOWN_GAZE=2
uint16 KNOWN_EYE_CONTACT=4
uint16 KNOWN_EYES_OPEN=8
uint16 KNOWN_SMILING=16
uint16 KNOWN_BLINK_COUNT=32
uint16 KNOWN_SPEAKING=64
uint16 KNOWN_LIVE=128

uint8 GESTURE_NONE=0  # no gesture, or unknown
uint8 GESTURE_NOD=1
uint8 GESTURE_SHAKE=2

uint64 track_id  # as in Face
uint16 known     # a field whose bit is clear is unknown, and is 0 or false

# x and y in pixels of 70 points, in REP-155's order: iBUG 300-W's 68, and then the pupils.
float32[140] landmarks

# Radians, as in Face. Both are zero for eyes that look into the lens, anywhere in the image.
float64 gaze_yaw    # > 0: looks to image right
float64 gaze_pitch  # > 0: looks down

bool eye_contact    # the eyes look into the lens
bool eyes_open
bool smiling
uint32 blink_count  # since the start of the track, or of the first subscription
bool speaking
uint8 gesture       # one of the GESTURE_ constants; set for about 0.5 s or more
bool live           # the track has given evidence that a print cannot give; a video can
