"""Builders of a `Model` from other libraries. Each library is imported on first use."""
