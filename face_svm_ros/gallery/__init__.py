"""The enrolled people: storage, backup and enrollment. Start with `gallery.py`."""
