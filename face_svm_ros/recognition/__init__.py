"""Identifies the detected faces. Start with `stage.py`."""
