"""Immutable records of a graph. They hold no lists of users."""
