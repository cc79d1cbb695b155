"""Builders of a `Model` from other libraries. They hold no algorithm."""
