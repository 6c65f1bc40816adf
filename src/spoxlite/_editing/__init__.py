"""The one copier of graphs, and its jobs: substituting, rewriting, cutting and calling."""

from spoxlite._editing import sequence_map  # noqa: F401
