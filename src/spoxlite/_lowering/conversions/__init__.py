"""Moving a node between the versions of its operator.

Each family's module holds its operators' steps up and down, and
importing it fills the tables of `steps`.
"""

from spoxlite._lowering.conversions import (  # noqa: F401
    casts,
    control_flow,
    elementwise,
    images,
    layers,
    ml,
    reductions,
    signals,
    tensor_ops,
)
