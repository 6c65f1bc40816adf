"""Einsum's equations, such as "...ij,jk->...ik". Nothing here checks one."""


def split_equation(equation: str) -> tuple[list[str], str]:
    """The term of each operand, and that of the result, which may have been left implicit."""
    left, arrow, result = "".join(equation.split()).partition("->")
    if not arrow:
        once = sorted(label for label in left if label.isalpha() and left.count(label) == 1)
        result = "..." + "".join(once)
    return left.split(","), result


def axis_labels(term: str, rank: int) -> list[str | int]:
    """A letter for each axis. Those under `...` are numbered from the right, as -1, -2 and on."""
    front, _, back = term.partition("...")
    return [*front, *range(len(front) + len(back) - rank, 0), *back]
