# An ellipse from hairline to chin and cheek to cheek, and the head's orientation.

float64 x       # of the center, in pixels from the image's left edge
float64 y       # of the center, in pixels from the image's top edge
float64 height  # pixels, along the head's own axes
float64 width   # pixels

# Radians, applied in this order. All are zero for someone who looks into the lens.
float64 roll   # > 0: the scalp leans counterclockwise in the image
float64 nod    # local pitch; > 0: the scalp leans toward the camera
float64 turn   # local yaw; > 0: the nose points to the person's left
