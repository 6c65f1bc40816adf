"""Immutable records of a graph. They hold no names and no lists of users."""
