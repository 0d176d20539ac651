"""Training of the signals stage's models."""
