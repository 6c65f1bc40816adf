"""What a function's body computes itself, and what each call hands in."""

from __future__ import annotations

from spoxlite._attributes import face
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Definition, FunctionOp, NodeRecord, SubgraphRecord
from spoxlite._graph.origin import Region
from spoxlite._graph.walk import PassOver, operands, walk
from spoxlite._ops.operators import ARGUMENT, INITIALIZER, Op
from spoxlite._types.kinds import Tensor


def seen_inside(info: Info) -> Info:
    """What a function's body knows of an operand.

    Integer entries may shape a result. Any others would only force another trace.
    """
    is_signed = isinstance(info.type, Tensor) and info.type.dtype.kind == "i"
    return info if is_signed else info.without_entries()


def is_handed_in(node: NodeRecord, body: Region) -> bool:
    """Whether the node stays outside a function. Large data does, so that it is stored once."""
    if node.op.is_a("Constant"):
        return face.is_large(node.attrs[0])
    return node.op is INITIALIZER or node.op is ARGUMENT or not body.encloses(node.region)


def nodes_inside(body: SubgraphRecord) -> list[NodeRecord]:
    """The nodes that a function computes itself."""
    return walk(body.results, PassOver(lambda node: is_handed_in(node, body.region)))


def function_of(address: Op, definition: Definition, body: SubgraphRecord) -> FunctionOp:
    """The function with this body. Each outer value that it reads becomes one more parameter."""
    read = [*(value for node in nodes_inside(body) for value in operands(node)), *body.results]
    outer = {value.identity: value for value in read if is_handed_in(value.node, body.region)}
    closed = body._replace(parameters=(*body.parameters, *outer.values()))
    return FunctionOp(address, definition, closed, own_count=len(body.parameters))
