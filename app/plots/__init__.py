"""Plots: kinds describe them as data, and one renderer draws them."""
