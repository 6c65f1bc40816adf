"""Planting one fault in a model, and judging where `compare` finds it."""

import numpy as np

import spoxlite
import spoxlite.opset.ai.onnx.v17 as op

FAULTS = {
    "slightly scaled": lambda y: op.mul(y, op.const(1.02, y.dtype)),
    "shifted": lambda y: op.add(y, op.const(0.5, y.dtype)),
    "negated": op.neg,
    "rectified": op.relu,
}


def places_for_faults(model):
    """The names of the floats that nodes compute."""
    return [
        name
        for name, var in model.values.items()
        if var.node and var.node.inputs and len(var.node.outputs) == 1 and var.dtype.kind == "f"
    ]


def planted(model, name, fault, *, is_hidden=False):
    """The wrong value keeps the name. The right one is its operand, or is hidden in a function."""
    old = model.values[name]

    def wrong(*operands):
        right = old.node.replace(inputs=operands, name="before the fault").outputs[0]
        return [FAULTS[fault](spoxlite.named(right, "right"))]

    if is_hidden:
        wrong = spoxlite.function("Wrong", domain="test")(wrong)
    return spoxlite.substitute(model, {old: spoxlite.named(*wrong(*old.node.inputs), name)})


def renamed(model):
    """The same file with other names for all inner values, and the old name for each new one."""
    proto = model.build()
    ends = {each.name for each in [*proto.graph.input, *proto.graph.output]}
    made = [name for node in proto.graph.node for name in node.output if name not in ends]
    names = {name: f"v{number}" for number, name in enumerate(filter(None, made))}
    for node in proto.graph.node:
        node.name = ""
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    return spoxlite.load(proto), {new: old for old, new in names.items()}


def steps_after(model, name, blamed):
    """How many nodes the blamed value lies after the named one, or None if it does not."""
    front, steps = [model.values[name]], 0
    while front and steps < 5:
        if any(var is model.values[blamed] for var in front):
            return steps
        front = [out for var in front for node in model.users(var) for out in node.outputs]
        steps += 1
    return None


def hunt(original, edited, feeds, count, *, hides_names=False, faults=FAULTS, **tolerance):
    """For each planted fault that shows in an output, how far after it the culprit lies."""
    random, found = np.random.default_rng(0), {}
    for name in random.permutation(places_for_faults(edited))[:count].tolist():
        fault = random.choice(list(faults))
        wrong = planted(edited, name, fault, is_hidden=not hides_names and random.random() < 0.5)
        shown, old_names = renamed(wrong) if hides_names else (wrong, {})
        result = spoxlite.compare(original, shown, feeds, **tolerance)
        if not result.agree:
            blamed = next(key for key, var in shown.values.items() if var is result.culprit)
            blamed = old_names.get(blamed, blamed)
            found[name, str(fault), blamed] = steps_after(wrong, name, blamed)
    return found
