"""Evaluation of a recording against ground truth, and reports of the results."""
