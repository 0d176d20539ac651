# A detected face, before recognition.

uint64 track_id
Head head
float64 score  # 0 to 1
bool coasting  # not detected in this image: head is a prediction
Tile crop      # the face crop for recognition; empty while coasting
