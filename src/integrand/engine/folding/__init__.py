"""Fold a posterior's repeats onto one another: angles that wrap, and labels that can be swapped."""
