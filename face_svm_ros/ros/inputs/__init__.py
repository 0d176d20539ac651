"""What the nodes receive from outside: camera images and gallery requests."""
