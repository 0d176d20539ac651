"""Stage 3: classifies candidates as faces and tracks them. Start at `stage.py`."""
