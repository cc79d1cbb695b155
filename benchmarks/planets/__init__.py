"""The EPRV3 evidence challenge, and a calculation that knows its structure."""
