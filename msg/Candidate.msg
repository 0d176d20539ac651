# A face candidate and its estimated pose.

Head head
Tile patch          # upright, and mirrored if the head turns to its right; x, y and step are unused
uint64 track_id     # the track whose region produced it, or 0
Tile crop           # the face crop for recognition, if track_id is not 0
float64 pose_score  # decision value of the pose stage's SVC; > 0: face
