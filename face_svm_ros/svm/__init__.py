"""Kernel SVM inference, its compiled inner loops, and model files."""
