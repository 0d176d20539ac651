"""Stage 1: selects the regions to scan in each frame. Start at `stage.py`."""
