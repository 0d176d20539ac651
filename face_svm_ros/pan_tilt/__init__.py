"""Points the robot's pan-tilt head at a face. Start with `stage.py`."""
