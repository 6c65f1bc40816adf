"""Conveniences that are written on top of the authoring layer."""
