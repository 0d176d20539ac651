"""Stage 2: estimates the position, size and pose of each head. Start at `stage.py`."""
