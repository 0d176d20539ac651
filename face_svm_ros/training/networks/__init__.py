"""What the embedding network and the detector's network share in training. Needs PyTorch."""
