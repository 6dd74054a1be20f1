"""File to typed table to design matrix."""
