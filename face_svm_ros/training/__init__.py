"""Builds the models from label tables."""
