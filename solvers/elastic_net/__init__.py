"""The elastic net for six families, on dense or sparse columns, with cross-validation."""
