"""Text and tables, made from plain records."""
