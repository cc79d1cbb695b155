"""One named method a file: a `Target` in, a record out."""
