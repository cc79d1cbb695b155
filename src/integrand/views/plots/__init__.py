"""Pictures on matplotlib, made from plain records. Each takes and returns axes."""
