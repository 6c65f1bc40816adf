"""Random calls of each NumPy function that takes a Var. Each runs on arrays and on Vars alike."""

import inspect

import numpy as np
import scipy.special

from spoxlite._arrays.terms import RECIPES

FLOATS = ["float16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, *FLOATS]

HARD_FLOATS = [0, 1, 0.5, 1.5, 2, 2.5, 3, 8, 27, 64, 1000, 0.1, 1e-4, 1e-9, 1e-20, 1e-200, 1 - 1e-7]
HARD_FLOATS += [20, 88.5, 100, 709.9, 1e9, 1e20, 1e200, 2.0**53 + 2, np.inf, np.nan]


class Draw:
    """The choices of one call. `hard` numbers reach a dtype's ends, and others add up well."""

    def __init__(self, rng, dtype):
        self.rng, self.dtype = rng, np.dtype(dtype)

    def one(self, *options):
        return options[self.rng.integers(len(options))]

    def some(self, **options):
        """About half of the keywords, each with one of its options."""
        return {key: self.one(*each) for key, each in options.items() if self.one(True, False)}

    def shape(self, least=0, most=3, shortest=0):
        rank = self.rng.integers(least, most + 1)
        return tuple(max(shortest, self.one(0, 1, 2, 2, 3, 3, 4, 5, 9)) for _ in range(rank))

    def fitting(self, shape):
        """A shape that broadcasts to this one."""
        return tuple(self.one(1, dim, dim) for dim in shape[self.one(0, 0, 1, 3) :])

    def other_dtype(self):
        return self.one(self.dtype, self.dtype, self.one(*DTYPES))

    def array(self, shape=None, dtype=None, hard=False):
        shape = self.shape() if shape is None else shape
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if dtype.kind == "U":
            return self.rng.choice(["", "a", "ab", "b", "é", "日本", "Z"], shape)[...]
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype.kind in "iu":
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            plain = self.rng.integers(max(low, -9), 9, shape, dtype)
            ends = [low, low + 1, high, high - 1, high // 2, high // 2 + 2, min(high, 2**53 + 1)]
            rare = self.rng.choice(np.array(ends, dtype), shape)
        else:
            limits = np.finfo(dtype)
            ends = [limits.max, limits.smallest_normal, limits.smallest_subnormal, limits.eps]
            plain = self.rng.integers(-12, 12, shape) / 4
            rare = self.rng.choice([np.nan, np.inf, -np.inf], shape)
            if hard:
                plain = self.rng.normal(size=shape) * self.one(0.5, 5)
                rare = self.rng.choice([*HARD_FLOATS, *ends], shape) * self.rng.choice(
                    [1, -1], shape
                )
                rare = np.where(np.isnan(rare), np.nan, rare)
        share = 0.5 if hard else self.one(0, 0.1) * (dtype.kind == "f")
        return np.where(self.rng.random(shape) < share, rare, plain).astype(dtype)

    def exact(self, shape=None, dtype=None):
        """Hard integers, whose arithmetic is exact, and plain floats."""
        return self.array(shape, dtype, hard=np.dtype(dtype or self.dtype).kind != "f")

    def axis(self, rank):
        return int(self.rng.integers(-rank, rank))

    def axis_or_none(self, rank):
        return self.one(None, self.axis(rank), self.axis(rank)) if rank else None

    def axes(self, rank):
        several = tuple(self.rng.permutation(rank)[: self.rng.integers(rank + 1)].tolist())
        return self.one(self.axis_or_none(rank), self.axis_or_none(rank), several)

    def places(self, shape, length):
        return self.rng.integers(-length, length, shape).astype(self.one("int64", "int32", "int8"))


class Data:
    """An argument that stays an array beside the Vars."""

    def __init__(self, array):
        self.array = array


def call(*args, **options):
    return args, options


def maybe_data(d, array):
    return d.one(array, Data(array))


def operand(d, shape):
    """One more operand: a Var, an array, a NumPy scalar or one of Python's."""
    array = d.array(d.fitting(shape), d.other_dtype(), hard=True)
    scalar = Data(d.array((), d.other_dtype(), hard=True)[()])
    return d.one(array, array, Data(array), scalar, d.one(0, 1, 2, 3, 0.5, 2.0, True))


def ufunc(d, function):
    x = d.array(d.one(d.shape(), (60,)), hard=True)
    args = [x, *(operand(d, x.shape) for _ in range(function.nin - 1))]
    return call(*d.one(args, args, args[::-1]), **d.one({}, {}, d.some(dtype=["float64"])))


def reduction(make=Draw.exact, **options):
    def draw(d):
        x = make(d)
        return call(x, d.axes(x.ndim), **d.some(keepdims=[True, False], **options))

    return draw


def along_one_axis(make=Draw.exact, **options):
    def draw(d):
        x = make(d)
        return call(x, axis=d.axis_or_none(x.ndim), **d.some(**options))

    return draw


def hard(d):
    return d.array(hard=True)


def of_rank(least, most=3):
    return lambda d: d.array(d.shape(least, most), hard=True)


def on(make, arguments=lambda d, x: call()):
    """A tensor, and the arguments that suit it."""

    def draw(d):
        x = make(d)
        args, options = arguments(d, x)
        return call(x, *args, **options)

    return draw


def quantile(scale, grid=((0.5,), (0.1,))):
    def draw(d):
        x = d.array(d.shape(shortest=1))
        q = d.one(0, 1, 0.5, 0.3, np.array([0.25, 1, 0.9]), np.array(grid)) * scale
        methods = ["linear", "lower", "higher", "nearest", "midpoint"]
        given = maybe_data(d, q) if isinstance(q, np.ndarray) else q
        return call(x, given, d.axes(x.ndim), **d.some(keepdims=[True], method=methods))

    return draw


def average(d):
    x = d.array(d.shape(1))
    axis = d.axes(x.ndim)
    along = x.shape if axis is None else tuple(np.array(x.shape)[np.ravel(axis).astype(int)])
    weights = d.rng.integers(1, 5, d.one(x.shape, along)).astype(d.one("int32", *FLOATS[1:]))
    return call(
        x, axis, **d.some(weights=[maybe_data(d, weights)], keepdims=[True], returned=[True])
    )


def joined(rank=None, axis=None):
    def draw(d):
        shape = d.shape(1) if rank is None else d.shape(*rank)
        along = d.axis(len(shape)) if axis is None else axis(len(shape))

        def part():
            own = list(shape)
            if along is not None:
                own[along] = d.one(0, 1, 2)
            return d.array(
                tuple(own), d.dtype if d.dtype.kind == "U" else d.other_dtype(), hard=True
            )

        parts = [part(), *(maybe_data(d, part()) for _ in range(d.one(0, 1, 2)))]
        return call(parts, **({"axis": d.one(along, along, None)} if axis is None else {}))

    return draw


def stack(d):
    x = d.array(hard=True)
    return call([x, maybe_data(d, d.array(x.shape))], **d.some(axis=[d.axis(x.ndim + 1)]))


def reshape(d, x):
    shape = d.rng.permutation(x.shape).tolist()
    return call(d.one(-1, shape, (1, *shape), (*shape[:-1], -1), (x.size,)), d.one("C", "F"))


def edges(d):
    found = d.array((d.one(0, 1, 2, 5, 12),), d.other_dtype(), hard=True)
    return np.sort(found)


def digitize(d):
    bins = edges(d)
    bins = bins[bins == bins][:: d.one(1, -1)]
    return call(hard(d), maybe_data(d, bins), **d.some(right=[True]))


def interp(d):
    xp = np.cumsum(d.rng.random(d.one(1, 2, 3, 9))) - 2
    fp = d.array(xp.shape, "float64")
    options = d.some(left=[-7], right=[np.nan, 2.5])
    if d.one(True, False, False):
        return call(d.array(), Data(xp), Data(np.cos(xp)), period=d.one(1.75, -4))
    return call(d.array(), maybe_data(d, xp), maybe_data(d, fp), **options)


def isin(d):
    x = d.array((20,), hard=True)
    dtype = d.dtype if d.dtype.kind == "U" else d.other_dtype()
    members = d.array(d.one((0,), (3,), (2, 2), (30,)), dtype, hard=True)
    if x.dtype.kind in "iu" and members.dtype.kind == "f":
        x = d.array((20,))  # NumPy finds two integers that round to one float among each other.
    return call(x, maybe_data(d, members), **d.some(invert=[True]))


def select(d):
    x = hard(d)
    conditions = [d.array(d.fitting(x.shape), bool) for _ in range(2)]
    return call(conditions, [x, operand(d, x.shape)], **d.some(default=[1, 0.5]))


def astype(d, x):
    """A float beyond an integer dtype is left to the machine."""
    return call(d.one("bool", *FLOATS[1:], *INTEGERS * (x.dtype.kind != "f")))


def pad(d, x):
    pairs = Data(d.rng.integers(0, 7, (x.ndim, 2)))
    mode = d.one("constant", "constant", "edge", "reflect", "symmetric", "wrap")
    fills = d.some(constant_values=[1, (2, 1), pairs]) if mode == "constant" else {}
    return call(d.one(1, (0, 2), pairs), mode, **fills)


def repeat(d, x):
    axis = d.axis_or_none(x.ndim)
    counts = d.rng.integers(0, 4, x.size if axis is None else x.shape[axis])
    return call(d.one(0, 2, Data(counts), [2]), axis)


def take(d, x):
    axis = d.axis_or_none(x.ndim)
    count = x.size if axis is None else x.shape[axis]
    mode = d.one("raise", "wrap", "clip")
    places = d.places(d.shape(0, 2), count if mode == "raise" else 20)
    return call(places, axis, mode=mode)


def take_along_axis(d, x):
    axis = d.axis(x.ndim)
    shape = [d.one(dim, dim, 1) if dim != 1 else d.one(1, 3) for dim in x.shape]
    shape[axis] = d.one(0, 1, 4)
    return call(d.places(shape, x.shape[axis]), axis)


def with_entries(least):
    return lambda d: d.array(d.shape(least, shortest=1), hard=True)


def product(left, right):
    """Two operands, whose shapes are given by letters."""

    def draw(d):
        sizes = dict(zip("bijk", d.shape(4, 4), strict=True))
        a, b = (tuple(sizes[letter] for letter in d.one(*each)) for each in (left, right))
        return call(d.exact(a), maybe_data(d, d.exact(b, d.other_dtype())))

    return draw


def tensordot(d):
    i, j, k, n = d.shape(4, 4)
    axes, shape = d.one(
        (2, (j, k, n)), (1, (k,)), (0, (n,)), (([2, 0], [0, 2]), (k, n, i)), ((1, -1), (n, j))
    )
    return call(d.exact((i, j, k)), d.exact(shape), axes)


def einsum(d):
    subscripts = d.one(
        *[
            "ij,jk",
            "ij,jk->ki",
            "bij,bjk->bik",
            "ij,ij->i",
            "i,j",
            "ii",
            "ii->i",
            "ij->",
            "ji",
            "ij,j,jk->ik",
            "i,i",
        ],
        *["...ij,...j->...i", "b...,b...", "iji->j", ",i->i", "bi,ij,bj->b", "ijk,kj", "Ba,a..."],
    )
    sizes = dict(zip("bijkBa.", d.shape(7, 7), strict=True))
    inputs = subscripts.replace("...", ".").partition("->")[0].split(",")
    return call(subscripts, *(d.exact(tuple(sizes[c] for c in each)) for each in inputs))


def norm(d):
    x = d.array(d.shape(1, shortest=1))
    if x.ndim > 1 and d.one(True, False):
        axis, orders = d.one((0, 1), (-1, 0)), [None, "fro", 1, -1, np.inf, -np.inf]
    else:
        axis, orders = d.axis(x.ndim), [None, 0, 1, 2, 3, -1, np.inf, -np.inf]
    given = d.one({}, {"axis": axis, "ord": d.one(*orders)}, {"axis": axis, "ord": d.one(*orders)})
    return call(x, **given, **d.some(keepdims=[True]))


def made_like(*fill):
    return on(hard, lambda d, x: call(*fill, **d.some(dtype=DTYPES, shape=[(2, 0), 3])))


def made(*fill):
    return lambda d: call(d.shape(), *fill, like=hard(d), **d.some(dtype=DTYPES))


def arange(d):
    ends = d.one([5], [2, 9], [9, 2, -2], [3, 1], [0.5, 2, 0.1], [1, 1.3, 0.1])
    ends[-1] = d.one(ends[-1], np.array(ends[-1]))
    return call(*ends, like=hard(d), **d.some(dtype=["float32"]))


def fold(method):
    def draw(d):
        names = "add multiply maximum minimum fmax fmin logical_and logical_or logical_xor"
        function = getattr(np, d.one(*names.split(), "bitwise_or", "bitwise_and", "logaddexp"))
        x = d.exact(d.shape(1))
        if method == "accumulate":
            return call(function.accumulate, x, **d.some(axis=[d.axis(x.ndim)]))
        options = d.some(axis=[d.axes(x.ndim)], keepdims=[True], initial=[1])
        return call(function.reduce, x, **options)

    return draw


def outer(d):
    function = d.one(np.add, np.multiply, np.less, np.maximum)
    return call(function.outer, hard(d), d.array(d.shape(0, 2), d.other_dtype()))


SPREAD = reduction(Draw.array, ddof=[1, 2], dtype=["float64"])
TOTAL = reduction(dtype=["float64", "int32", "bool"], initial=[1])
EXTREME = reduction(hard, initial=[1])
TRIANGLE = on(of_rank(1), lambda d, x: call(**d.some(k=[-1, 1, 5])))
ROUND = on(Draw.array, lambda d, x: call(**d.some(decimals=[-1, 1, 2])))
SORT = along_one_axis(of_rank(1), kind=["stable"])
FUNCTIONS = {
    "all": reduction(hard),
    "amax": EXTREME,
    "amin": EXTREME,
    "any": reduction(hard),
    "append": on(hard, lambda d, x: call(d.array())),
    "arange": arange,
    "argmax": along_one_axis(hard, keepdims=[True]),
    "argmin": along_one_axis(hard, keepdims=[True]),
    "argsort": on(of_rank(1), lambda d, x: call(d.axis_or_none(x.ndim), kind="stable")),
    "around": ROUND,
    "astype": on(Draw.exact, astype),
    "atleast_1d": on(hard),
    "atleast_2d": on(hard, lambda d, x: call(*d.one([], [d.array()]))),
    "average": average,
    "broadcast_to": on(
        hard, lambda d, x: call((2, *(d.one(0, 3) if n == 1 else n for n in x.shape)))
    ),
    "clip": on(hard, lambda d, x: call(*(d.one(None, 1, 3, operand(d, x.shape)) for _ in "ab"))),
    "column_stack": joined((1, 2), lambda rank: 1 if rank == 2 else None),
    "concatenate": joined(),
    "copy": on(hard),
    "count_nonzero": reduction(hard),
    "cumprod": along_one_axis(dtype=["float64"]),
    "cumsum": along_one_axis(dtype=["float64"]),
    "diff": on(
        of_rank(1), lambda d, x: call(**d.some(n=[0, 2], axis=[0], prepend=[0], append=[x]))
    ),
    "digitize": digitize,
    "dot": product(["", "j", "ij", "bij"], ["", "j", "jk", "bjk"]),
    "einsum": einsum,
    "expand_dims": on(hard, lambda d, x: call(d.one(d.axis(x.ndim + 1), (0, -1)))),
    "flatnonzero": on(hard),
    "flip": on(hard, lambda d, x: call(d.axes(x.ndim))),
    "full": made(1),
    "full_like": made_like(2.5),
    "hstack": joined((0, 3), lambda rank: min(rank, 2) - 1 if rank else None),
    "interp": interp,
    "isclose": on(
        hard,
        lambda d, x: call(
            d.one(x, operand(d, x.shape)), **d.some(rtol=[0.25], atol=[1], equal_nan=[True])
        ),
    ),
    "isin": isin,
    "linalg.norm": norm,
    "matmul": product(["j", "ij", "bij"], ["j", "jk", "bjk"]),
    "matvec": product(["ij", "bij"], ["j", "bj"]),
    "max": EXTREME,
    "mean": reduction(Draw.array, dtype=["float64"]),
    "median": reduction(hard),
    "min": EXTREME,
    "moveaxis": on(
        of_rank(2), lambda d, x: d.one(call(d.axis(x.ndim), d.axis(x.ndim)), call([0, 1], [-1, 0]))
    ),
    "nan_to_num": on(hard, lambda d, x: call(**d.some(nan=[-1], posinf=[9], neginf=[-9.5]))),
    "nanmax": EXTREME,
    "nanmean": reduction(Draw.array),
    "nanmedian": reduction(Draw.array),
    # NumPy misplaces the axes of a q that has two.
    "nanpercentile": quantile(100, [0.5]),
    "nanquantile": quantile(1, [0.5]),
    "nanmin": EXTREME,
    "nanstd": SPREAD,
    "nansum": reduction(initial=[1]),
    "nanvar": SPREAD,
    "nonzero": on(of_rank(1)),
    "ones": made(),
    "ones_like": made_like(),
    "outer": product(["", "i", "ij"], ["k", "bk"]),
    "pad": on(of_rank(1), pad),
    "percentile": quantile(100),
    "polyval": lambda d: call(
        maybe_data(d, d.array(d.one((3,), (1,)), d.other_dtype())), d.exact()
    ),
    "prod": reduction(dtype=["float64"], initial=[2]),
    "ptp": reduction(hard),
    "quantile": quantile(1),
    "ravel": on(hard, lambda d, x: call(**d.some(order=["C", "F"]))),
    "repeat": on(hard, repeat),
    "reshape": on(hard, reshape),
    "roll": on(hard, lambda d, x: call(d.one(1, -7, (1, 2), np.array(2)), d.axis_or_none(x.ndim))),
    "round": ROUND,
    "searchsorted": lambda d: call(maybe_data(d, edges(d)), hard(d), **d.some(side=["right"])),
    "select": select,
    "sort": SORT,
    "split": on(of_rank(1), lambda d, x: call(d.one(1, 2, 3, [1], [3, 1, -1]), d.axis(x.ndim))),
    "squeeze": on(hard, lambda d, x: call(tuple(i for i, n in enumerate(x.shape) if n == 1))),
    "stack": stack,
    "std": SPREAD,
    "sum": TOTAL,
    "swapaxes": on(of_rank(1), lambda d, x: call(d.axis(x.ndim), d.axis(x.ndim))),
    "take": on(with_entries(0), take),
    "take_along_axis": on(with_entries(1), take_along_axis),
    "tensordot": tensordot,
    "tile": on(hard, lambda d, x: call(d.one(2, 0, (2, 1), (1, 2, 1, 2)))),
    "transpose": on(hard, lambda d, x: call(d.one(None, d.rng.permutation(x.ndim).tolist()))),
    "tril": TRIANGLE,
    "triu": TRIANGLE,
    "ufunc.accumulate": fold("accumulate"),
    "ufunc.outer": outer,
    "ufunc.reduce": fold("reduce"),
    "unique": on(
        hard,
        lambda d, x: call(
            **d.some(return_index=[True], return_inverse=[True], return_counts=[True])
        ),
    ),
    "var": SPREAD,
    "vecdot": product(["j", "bj"], ["j", "bj"]),
    "vecmat": product(["j", "bj"], ["jk", "bjk"]),
    "vstack": joined((0, 3), lambda rank: 0 if rank > 1 else None),
    "where": lambda d: (
        call(hard(d))
        if d.one(*[0] * 5, 1)
        else call(d.array((3, 4), d.other_dtype()), d.array((3, 4), hard=True), operand(d, (3, 4)))
    ),
    "zeros": made(),
    "zeros_like": made_like(),
}


def function_named(name):
    if name.startswith("ufunc."):
        return lambda method, *args, **options: method(*args, **options)
    for home in (np, scipy.special):
        if (found := inspect.getattr_static(home, name, None)) is not None:
            return found
    return np.linalg.norm if name == "linalg.norm" else None


NAMES = sorted(name for name in RECIPES if name != "ufunc.__call__")


def draw_call(name, d):
    """The arguments and keywords. A function that has no draw here raises."""
    function = function_named(name)
    is_elementwise = isinstance(function, np.ufunc) and function.signature is None
    return ufunc(d, function) if is_elementwise else FUNCTIONS[name](d)
