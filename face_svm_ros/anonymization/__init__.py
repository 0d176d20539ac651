"""Masking of faces and removal of names. Start reading at `anonymizer.py`, then `job.py`."""
