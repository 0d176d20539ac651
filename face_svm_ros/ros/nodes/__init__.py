"""One file per node. Each converts a message, calls its stage and publishes the result."""
