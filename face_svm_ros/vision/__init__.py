"""Image tiles, head geometry, camera models and feature extraction."""
