# From recognition to the presence node: the contents of `present`, with embeddings.
# Published on change and twice a second, but only while subscribed.

std_msgs/Header header   # of the latest image
string model             # the identity model's fingerprint; other models' embeddings do not compare
float64 match_threshold  # two embeddings with a higher dot product show the same person
VisitorEmbedding[] people
