# The state of a track after the previous image, for segmentation.

uint64 track_id
Head head
float64 velocity_x  # of the center, in pixels per second; > 0: to the right
float64 velocity_y  # pixels per second; > 0: down
float64 unseen      # seconds since the face was last detected
