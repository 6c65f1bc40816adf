"""spoxlite.text in plain onnxruntime, beside Python's `str` and `re`."""

import math
import random
import re
import sys
from collections import Counter

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import text
from spoxlite.errors import SpoxliteError
from tests.support import (
    arg,
    assert_enough,
    build,
    evaluate,
    in_new_process,
    needs_recent,
    nodes_of,
    session,
)

pytestmark = needs_recent("older string kernels fail on an empty tensor")

PARTS = [*"aAbB01 -+.,*$\\[]^_\n\t\0\x1c", "aa", "--", *"éÉßẞİıǅŉΣσςΑ'ʰ\u0301\u00a0\u2003٣😀日𐐀"]


def drawn_rows(seed, count=120, parts=PARTS):
    draw = random.Random(seed)
    lengths = [0, 1, 1, 2, 3, 4, 6, 9] * 8 + [60, 1100]
    return ["".join(draw.choices(parts, k=draw.choice(lengths))) for _ in range(count)]


def served(function):
    s = arg(str, "N")
    result = function(s)
    assert result.shape == ("N",)
    run = session(build({"s": s}, {"y": result})).run
    return lambda rows: run(None, {"s": np.array(rows, object)})[0].tolist()


def part(s, separator, index):
    parts = s.split(separator)
    return parts[index] if -len(parts) <= index < len(parts) else "?"


ENDS = [None, 0, 1, 3, -1, -4]
CALLS = [
    ("lower", (), str.lower),
    ("upper", (), str.upper),
    ("length", (), len),
    *[("strip", (chars,), str.strip) for chars in (None, "", "a-b", "^]\\😀\0")],
    *[("replace", pair, str.replace) for pair in [("a", ""), ("aa", "a"), ("", "é"), (".", "..")]],
    *[("zfill", (width,), str.zfill) for width in (-1, 0, 1, 2, 5)],
    *[("startswith", (each,), str.startswith) for each in ("", "a", ".", ("[", "Σ"), ())],
    *[("endswith", (each,), str.endswith) for each in ("\n", "$", ("a", "--"))],
    *[("contains", (each,), str.__contains__) for each in ("", "*", "\0", "😀", "ʰ")],
    *[("slice", (a, b), lambda s, a, b: s[a:b]) for a in ENDS for b in ENDS],
    ("slice", (-600, 600), lambda s, a, b: s[a:b]),
    *[("part", (sep, at), part) for sep in ("-", "aa", " ") for at in (0, 2, 5, -1, -2)],
]


@pytest.mark.parametrize(("name", "args", "python"), CALLS)
def test_each_row_gets_pythons_result_in_any_batch(name, args, python):
    options = {"default": "?"} if name == "part" else {}
    function = getattr(text, name)
    run = served(lambda s: function(s, *args, **options))
    rows = drawn_rows(repr((name, args)))
    for batch in [rows, [], [""], ["", ""], ["x" * 2000], *([row] for row in rows[:25])]:
        assert run(batch) == [python(row, *args) for row in batch]


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 0), (2, 1, 3)])
def test_any_rank_works_and_keeps_its_names(shape):
    s = arg(str, *"abc"[: len(shape)])
    rows = drawn_rows(0, math.prod(shape))
    calls = {name: (args, python) for name, args, python in CALLS if name != "part"}
    made = [getattr(text, name)(s, *args) for name, (args, _) in calls.items()]
    made += [text.part(s, "-", -1), text.extract(s, "a+"), text.to_number(s, int, default=0)]
    assert {each.shape for each in made} == {s.shape}
    found = evaluate(made, {s: np.array(rows, object).reshape(shape)})
    for result, (args, python) in zip(found, calls.values(), strict=False):
        assert result.ravel().tolist() == [python(row, *args) for row in rows]


def test_the_case_of_every_character_is_pythons():
    everything = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    changing = [each for each in everything if each.lower() != each or each.upper() != each]
    rows = changing + drawn_rows(1, 2000, "ΣΣaΑ'. ʰ\u0301\u0345")
    assert served(text.lower)(rows) == [row.lower() for row in rows]
    assert served(text.upper)(rows) == [row.upper() for row in rows]


def test_the_docstrings_say_which_functions_use_the_tokenizer():
    s = arg(str, "N")
    calls = {name: args for name, args, _ in CALLS} | {"matches": ("a",), "extract": ("a",)}
    for name, args in calls.items():
        function = getattr(text, name)
        domains = {
            node.domain for node in nodes_of(build({"s": s}, {"y": function(s, *args)}).graph)
        }
        assert ("com.microsoft" in domains) == ("uses Tokenizer" in function.__doc__), name


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's count of memory")
def test_one_long_row_does_not_pad_the_batch_in_any_locale():
    program = """
        import resource
        import numpy as np, spoxlite
        from spoxlite import text

        s = spoxlite.argument(spoxlite.Tensor(str, ("N",)))
        rows = ["É-1"] * 2000 + ["É-1" * 20_000]
        made = [text.lower(s), text.length(s), text.replace(s, "-", ""), text.part(s, "-", -1)]
        made += [text.extract(s, "1"), text.slice(s, -2, 2), text.to_number(s, float, default=0)]
        lower, length, *_ = spoxlite.run(made, {s: rows})
        assert lower.tolist() == [row.lower() for row in rows] and length[-1] == 60_000
        peak = [line for line in open("/proc/self/status") if "VmHWM" in line]
        print(int(peak[0].split()[1]) // 1024)
    """
    # Padded, the characters alone would take 3.7 GiB.
    assert int(in_new_process(program, LC_ALL="C", LANG="C")) < 600


ATOMS = [
    "a",
    "b",
    "A",
    "é",
    r"\d",
    r"\w",
    r"\W",
    r"\s",
    ".",
    "[ab]",
    "[^a]",
    r"[^\d\n]",
    "-",
    r"\n",
]


def drawn_pattern(draw, depth=2):
    def item():
        atom = draw.choice(ATOMS)
        if depth and draw.random() < 0.25:
            options = [drawn_pattern(draw, depth - 1) for _ in range(draw.choice([1, 2]))]
            atom = draw.choice(["(", "(?:", "(?i:"]) + "|".join(options) + ")"
        return atom + draw.choice(["", "", "", "*", "+", "?", "{2}", "{1,2}", "+?", "*?"])

    return "".join(item() for _ in range(draw.choice([1, 1, 2, 3])))


@pytest.mark.parametrize("count", [120, pytest.param(1500, marks=pytest.mark.large)])
def test_a_pattern_means_what_it_does_in_python_or_is_refused(count):
    compared, draw = Counter(), random.Random(count)
    rows = [row[:7] for row in drawn_rows(2, 300, [*"aaabbA1٣ \n-é_É"])]
    for _ in range(count):
        flags = draw.choice(["", "", "(?i)", "(?s)", "(?m)", "(?a)", r"(?a)\b"])
        start, end = draw.choice(["", "", "^"]), draw.choice(["", "", "", "$", r"\Z"])
        pattern = flags + start + drawn_pattern(draw) + end
        found = [re.search(pattern, row) for row in rows]
        for name, options, expected in [
            ("matches", {}, [each is not None for each in found]),
            ("extract", {"default": "?"}, [each[0] if each else "?" for each in found]),
        ]:
            function = getattr(text, name)
            try:
                run = served(lambda s: function(s, pattern, **options))  # noqa: B023
            except SpoxliteError:
                continue
            assert run(rows) == expected, (name, pattern)
            compared[name] += 1
    assert_enough(compared, matches=0.9 * count, extract=0.45 * count)


@pytest.mark.parametrize(
    "pattern",
    [
        r"[\w.+-]+@[\w-]+\.[\w.]+",
        r"-?\d+\.?\d*",
        r"https?://\S+",
        r"[^/]+$",
        r"\([^)]*\)",
        r"(?i)straße|weg",
        r"(?x) \d{3} - \d{2,}  # a number",
        re.compile("K", re.I),
        r"\w{12}",
        r"\d*",
    ],
)
def test_everyday_patterns_are_taken(pattern, capfd):
    rows = ["å.b@ö.no, -1.5", "see http://x/é\n", "f(a)(b) STRAßE", "123-4567 \u212a", "é" * 30, ""]
    expected = [(re.search(pattern, row) or [""])[0] for row in rows]
    assert served(lambda s: text.extract(s, pattern))(rows) == expected
    assert served(lambda s: text.matches(s, pattern))(rows) == [
        bool(re.search(pattern, row)) for row in rows
    ]
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda s: text.matches(s, "a(?=b)"), "look-ahead"),
        (lambda s: text.matches(s, r"(a)\1"), "back-reference"),
        (lambda s: text.matches(s, r"\bword"), r"\(\?a\)"),
        (lambda s: text.matches(s, "a$b"), "very end"),
        (lambda s: text.matches(s, "(a{50}){50}"), "repeats"),
        (lambda s: text.matches(s, r"\w{200}"), "so large"),
        (lambda s: text.matches(s, "("), "no regular expression"),
        (lambda s: text.extract(s, "a|ab"), "In 'ab' Python stops"),
        (lambda s: text.extract(s, r"<.*?>"), "longest"),
        (lambda s: text.part(s, "", 0), "empty"),
        (lambda s: text.part(s, "-", 0.5), "index must be an int"),
        (lambda s: text.contains(s, s), "must be a str"),
        (lambda s: text.lower(text.length(s)), "int64"),
        (lambda s: text.lower("A"), "Var of text"),
        (lambda s: text.to_number(s, int, default=math.nan), "int64"),
        (lambda s: text.to_number(s, bool, default=0), "integer or a float"),
    ],
)
def test_a_mistake_is_refused_with_its_reason(call, words):
    with pytest.raises(SpoxliteError, match=words):
        call(arg(str, "N"))


ODD = [
    "7x 1,234.5 0x10 1e 1_000 1__0 _1 1_ 1_0.0_1e1_0 ١٢.٥ １２ +.5 5. . - -0 007 --1 1e+",
    "² ½ inf -Infinity +nan infinit İnf nan(1) 1e308 1e309 -1e999 1e-999 0e999 1e-307",
]
NUMERALS = [
    *" ".join(ODD).split(),
    *["", " ", " 12\n", "\u20031\u00a0", "\x1c1", "1\0", "1 2", "0" * 30 + "5", "9" * 400],
    *["1e" + "9" * 30, "1e-" + "0" * 30 + "2", "0." + "0" * 400 + "1e400"],
    *["1.7976931348623157e308", "1.7976931348623158e308", "1.7976931348623159e308"],
    *["2.2250738585072014e-308", "1e-310", "5e-324", "2e-324"],
    *[str(sign * 2**n + step) for n in (7, 8, 63, 64) for step in (-1, 0, 1) for sign in (1, -1)],
]


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint64, np.int8])
def test_to_number_is_float_or_int(dtype):
    def python(row):
        try:
            return dtype((float if np.dtype(dtype).kind == "f" else int)(row))
        except (ValueError, OverflowError):
            return dtype(99)

    draw = np.random.default_rng(0)
    floats = draw.normal(size=200) * 10.0 ** draw.integers(-300, 300, 200)
    short = [row[:5] for row in drawn_rows(3, 1500, [*"0112589٣..e-+_ "])]
    rows = [*NUMERALS, *map(str, floats), *short]
    run = served(lambda s: text.to_number(s, dtype, default=99))
    expected = np.array([python(row) for row in rows])
    assert (expected != 99).sum() > 250
    np.testing.assert_array_equal(np.array(run(rows), dtype), expected)
    np.testing.assert_array_equal(
        np.array([run([row])[0] for row in NUMERALS], dtype), expected[: len(NUMERALS)]
    )
    assert run([]) == []


def test_text_works_in_a_loop_a_function_an_edit_and_a_file(tmp_path):
    def cleaned(s):
        return text.replace(text.upper(text.strip(s)), "SS", "S")

    s, grid = arg(str, "N"), arg(str, "A", "B")
    (looped,) = op.loop(2, v_initial=[s], body=lambda i, on, v: [on, cleaned(v)])
    called = spoxlite.function("Cleaned", domain="test")(cleaned)(s)
    spoxlite.export({"s": s}, {"a": looped, "b": called}, tmp_path / "m.onnx", opset=23)
    model = spoxlite.load(tmp_path / "m.onnx")
    found = model.run({"s": [" ßß ", "é"]})
    assert (found["a"].tolist(), found["b"].tolist()) == (["S", "É"], ["SS", "É"])
    edited = spoxlite.substitute(cleaned(s), {s: grid})
    assert spoxlite.run(edited, {grid: [[" ß"], ["a"]]}).tolist() == [["S"], ["A"]]
    counted = spoxlite.substitute(text.length(text.lower(s)), {s: grid})
    assert spoxlite.run(counted, {grid: [["İ"]]}).tolist() == [[2]]
