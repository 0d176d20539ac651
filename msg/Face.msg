# One face in one image.

uint8 UNDECIDED=0  # not enough evidence yet
uint8 STRANGER=1   # image quality is sufficient, and no enrolled person matches
uint8 KNOWN=2

uint8 REASON_NONE=0       # identity is STRANGER or KNOWN
uint8 REASON_PENDING=1    # more images are needed, or the gallery is still loading
uint8 REASON_TOO_SMALL=2
uint8 REASON_TURNED_AWAY=3
uint8 REASON_BLURRED=4
uint8 REASON_COVERED=5    # by a mask, dark glasses or a hand
uint8 REASON_BADLY_LIT=6
uint8 REASON_NEAR_MISS=7  # a usable face that scores between the reject and accept thresholds
uint8 REASON_DUPLICATE=8  # another face in the image matches the same person better
uint8 REASON_NOT_LIVE=9   # require_live is set, and the face has given no evidence of life

uint64 track_id  # the same while the face stays in view; never given to another face
float64 score    # 0 to 1
bool coasting    # not detected in this image: the box and angles are a prediction

# From hairline to chin and cheek to cheek, in pixels from the image's top-left corner.
# The box may extend outside the image.
float64 x
float64 y
float64 width
float64 height

# Radians, applied in this order. All are zero for someone who looks into the lens.
float64 yaw    # > 0: the nose points to image right
float64 pitch  # > 0: looks down
float64 roll   # > 0: leans counterclockwise in the image

string name         # empty unless identity is KNOWN
uint8 identity      # one of the constants above
float64 confidence  # 0 to 1; confidence in identity

# Meters, in the camera's optical frame (x right, y down, z ahead). As in REP-155, the origin
# is between the eyes, x points out of the face and z toward the scalp.
geometry_msgs/Pose pose
float64 distance_stddev  # meters: 9% of the distance from the face's size, 2% from a depth image
bool looking             # the head points at the camera

# An enrolled person's id, which never changes, or a stranger's, which lasts a few minutes.
# It starts with a letter and is valid in a ROS name. Empty while undecided.
string person

# x and y in pixels of the eyes, the nose tip and the mouth's corners, each pair image-left first.
float64[10] landmarks
float64 distance  # meters from the camera to the pose's origin

# While identity is UNDECIDED: the enrolled person whom the face resembles most, if any, and why
# there is no decision. A candidate is someone to ask about, and is often wrong.
string candidate
uint8 reason  # one of the REASON_ constants
