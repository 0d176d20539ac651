"""Trains the papers' own models."""
