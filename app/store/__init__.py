"""Datasets, models and the state of every fit, in one database."""
