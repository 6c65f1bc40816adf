"""From a plan to a ModelProto, or to a file."""
