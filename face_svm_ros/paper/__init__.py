"""Alternative stage implementations that follow the original papers."""
