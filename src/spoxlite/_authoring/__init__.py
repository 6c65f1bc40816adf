"""What users call to write a graph and to turn it into a model."""

from spoxlite._authoring import lengths  # noqa: F401  It enters its functions for Var.
