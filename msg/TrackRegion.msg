# The region in which to redetect a tracked face.

Track track  # at its predicted position in this image
Tile crop
