"""Whole models: loading, editing, running and comparing them."""
