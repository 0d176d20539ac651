"""Visits and their events. Start with `stage.py`."""
