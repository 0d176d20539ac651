# A tile to scan for faces within one octave of sizes.

Tile tile
float64[4] area  # x, y, width and height in image pixels: where faces may be centered
uint8[<=3] levels  # which of the octave's three scales, from 0 for the smallest faces
