# A resampled grayscale region of an image. Empty pixels means no tile.

float64 x       # of the top-left corner, in image pixels
float64 y       # of the top-left corner, in image pixels
float64 step    # image pixels per tile pixel
uint32 rows
uint32 columns
uint8[] pixels  # row by row, without padding
bool png        # pixels holds a PNG file instead
