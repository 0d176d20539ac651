"""Trains the face detection models: scan, pose, detector and background."""
