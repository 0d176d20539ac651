"""Trains the face identification models."""
