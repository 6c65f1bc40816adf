"""Making nodes on the user's behalf."""

from __future__ import annotations

import sys
import warnings

from spoxlite import settings
from spoxlite._authoring.context import user_frame, user_origin
from spoxlite._graph.calls import describe_operands
from spoxlite._graph.nodes import Attrs, Inputs, Node, infos_of
from spoxlite._inference.emitting import Emitter
from spoxlite._inference.infer import infer
from spoxlite._ops.operators import Op
from spoxlite.errors import InferenceWarning

emit = Emitter(user_origin)
"""Makes nodes that count as made by the user's current line."""


def requested_node(op: Op, inputs: Inputs, attrs: Attrs, output_count: int = 1) -> Node:
    """A node that the user asked for by name, and so is warned about if its type is vague."""
    outputs, warning_level = infer(op, inputs, attrs, output_count)
    # The user called a public function, which called a helper such as `apply`, which came here.
    node = Node(op, inputs, attrs, outputs, (), user_origin(own_frames=4))
    if warning_level is not None and warning_level <= settings.WARNING_LEVEL.get():
        _warn(node)
    return node


def _warn(node: Node) -> None:
    operands = describe_operands(node.op, infos_of(node.inputs))
    problem = f"{node.op.name}: the rank or type of an output is unknown; `assume` can state it."
    module = user_frame(sys._getframe()).f_globals
    warnings.warn_explicit(
        f"{problem} {operands}",
        InferenceWarning,
        *node.source,
        module=module.get("__name__"),
        registry=module.setdefault("__warningregistry__", {}),
    )
