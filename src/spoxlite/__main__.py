"""The command `spoxlite`: look at a model, compare two, or write one anew."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import TextIO, TypeAlias
from zipfile import BadZipFile

import numpy as np

import spoxlite
from spoxlite._making.context import user_origin
from spoxlite._toolkit.outline import DEFAULT_LIMIT
from spoxlite._types.text import printable
from spoxlite.errors import BadValueError, SpoxliteError

SAME, DIFFERENT, TROUBLE = 0, 1, 2
_Command: TypeAlias = Callable[[argparse.Namespace], int]
_STATUS = "; exit with 0 if so, 1 if not, 2 on trouble"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="spoxlite", description="Look at, compare and simplify ONNX models."
    )
    parser.add_argument("--version", action="version", version=f"spoxlite {spoxlite.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(run: _Command, words: str, **files: str) -> argparse.ArgumentParser:
        added = commands.add_parser(run.__name__.lstrip("_"), help=words, description=words)
        added.set_defaults(run=run)
        for name, shown in files.items():
            added.add_argument(name, metavar=shown)
        return added

    for view, words in ((_summary, "list a model's nodes"), (_draw, "give a Mermaid flowchart")):
        command(view, words, model="MODEL").add_argument(
            "--limit",
            type=int,
            default=DEFAULT_LIMIT,
            metavar="N",
            help="show the N nodes nearest the outputs, or all for 0 (default: %(default)s)",
        )
    command(_stats, "count operators, weight bytes and multiply-adds", model="MODEL")
    command(_python, "write a model as a Python program", model="IN", target="OUT")
    command(_diff, f"tell whether two models are the same{_STATUS}", a="A", b="B")

    words = f"tell whether two models' outputs agree on the arrays of np.savez{_STATUS}"
    comparing = command(_compare, words, a="A", b="B", feeds="FEEDS.npz")
    for name in ("--rtol", "--atol"):
        comparing.add_argument(name, type=float, default=argparse.SUPPRESS, help="as np.allclose")

    words = "write a model with the same results from fewer nodes"
    simplifying = command(_simplify, words, model="IN", target="OUT")
    simplifying.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=DIMS",
        help="give an input other lengths, fixed or named, as in x=batch,3,64,64; may be repeated",
    )
    simplifying.add_argument(
        "--float16", action="store_true", help="compute and store float32 as float16"
    )
    return parser


def _loaded(path: str) -> spoxlite.Model:
    try:
        return spoxlite.load(path)
    except SpoxliteError as error:
        if path in str(error):
            raise
        raise type(error)(f"{path}: {error}") from None


def _summary(arguments: argparse.Namespace) -> int:
    print(spoxlite.summary(_loaded(arguments.model), limit=arguments.limit or None))
    return SAME


def _draw(arguments: argparse.Namespace) -> int:
    print(spoxlite.draw(_loaded(arguments.model), limit=arguments.limit or None))
    return SAME


def _stats(arguments: argparse.Namespace) -> int:
    print(spoxlite.stats(_loaded(arguments.model)).text(limit=None))
    return SAME


def _python(arguments: argparse.Namespace) -> int:
    spoxlite.to_python(arguments.model, arguments.target)
    return SAME


def _diff(arguments: argparse.Namespace) -> int:
    if found := spoxlite.diff(_loaded(arguments.a), _loaded(arguments.b)):
        print(found)
    return DIFFERENT if found else SAME


def _compare(arguments: argparse.Namespace) -> int:
    tolerance = {name: vars(arguments)[name] for name in ("rtol", "atol") if name in arguments}
    feeds = _arrays_in(arguments.feeds)
    found = spoxlite.compare(_loaded(arguments.a), _loaded(arguments.b), feeds, **tolerance)
    print(found)
    return SAME if found.agree else DIFFERENT


def _arrays_in(path: str) -> dict[str, object]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return dict(arrays)
    except BadZipFile:
        raise BadValueError(f"{path} is no .npz file. Write np.savez(path, x=array).") from None
    except ValueError as error:
        # Reading an array of objects would run a pickle.
        raise BadValueError(f"{path}: {error}. Save text as array.astype(str).") from None


def _simplify(arguments: argparse.Namespace) -> int:
    # The other commands need none of the passes.
    from spoxlite._deploying import before_and_after, for_production, parsed_shapes

    shapes, old = parsed_shapes(arguments.shape), _loaded(arguments.model)
    # Progress is shown as it happens.
    terminal = arguments.terminal
    with redirect_stderr(terminal if terminal and terminal.isatty() else sys.stderr):
        new = for_production(old, shapes, float16=arguments.float16)
        new.export(arguments.target)
    print(before_and_after(old, new))
    return SAME


def _write(text: str, stream: TextIO | None) -> None:
    """Python has None for a stream that was closed when it started."""
    if not text:
        return
    if stream is None:
        raise BrokenPipeError
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    try:
        # An unbuffered stream drops what a full disk did not take. The newline's write then fails.
        print(text.removesuffix("\n"), file=stream, flush=True)
    except OSError:
        # Python flushes the rest again as it exits, and if that fails its status is 120.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    # argparse ignores a write that fails, so all text is gathered first.
    out, err, terminal = io.StringIO(), io.StringIO(), sys.stderr
    try:
        try:
            with redirect_stdout(out), redirect_stderr(err):
                arguments = _parser().parse_args(argv, argparse.Namespace(terminal=terminal))
                return int(arguments.run(arguments))
        finally:
            _write(out.getvalue(), sys.stdout)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough.
        return TROUBLE
    except Exception as error:
        # Python's own status for any error is 1, which would say that two models differ.
        words = str(error) if isinstance(error, SpoxliteError | OSError) else repr(error)
        # A loaded node's source line is the line that started the command.
        words = words.replace(f" ({user_origin(1).source})", "")
        print(printable(f"spoxlite: {' '.join(words.split())}"), file=err)
        return TROUBLE
    finally:
        with suppress(OSError):
            _write(err.getvalue(), sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
