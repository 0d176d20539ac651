# Metadata of the image that a stage's result belongs to.

uint64 ticket    # sequence number, set by segmentation and returned to it in Tracks
float64 elapsed  # seconds since the previous image; positive even if the stamps are invalid
uint32 width     # pixels
uint32 height    # pixels
bool reset       # the first image of a stream: every stage resets its state
bool still       # a still image: no later image will add evidence
bool whole       # a full scan: its faces are reported immediately
