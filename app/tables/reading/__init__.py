"""One reader for uploads and posted rows: a file in any format to a typed table."""
