"""What every node runs on: lifecycle, executor, parameters, diagnostics and middleware."""
