# A visitor of one camera, with the data to recognize them in another.

Visitor visitor
float32[] embedding  # the mean over the latest frames; empty without a usable view of the face
