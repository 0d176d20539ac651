"""Trains the embedding network to reproduce a teacher. Start with `recipe.py`."""
