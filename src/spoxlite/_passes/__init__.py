"""Passes over a whole model, a family to a file, written as ordinary rules."""
