"""The public functions, and `Result` as a thin front."""
