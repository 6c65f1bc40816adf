"""The command `spoxlite`: look at a model, compare two, or simplify one."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import TextIO

from spoxlite._diffing.diff import diff
from spoxlite._making.context import user_origin
from spoxlite._models.loading import load
from spoxlite._models.model import Model
from spoxlite._toolkit.draw import draw
from spoxlite._toolkit.outline import DEFAULT_LIMIT
from spoxlite._toolkit.summary import summary
from spoxlite._types.text import printable
from spoxlite._version import __version__
from spoxlite.errors import SpoxliteError

SAME, DIFFERENT, TROUBLE = 0, 1, 2
_VIEWS = {"summary": summary, "draw": draw}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="spoxlite", description="Look at and simplify ONNX models."
    )
    parser.add_argument("--version", action="version", version=f"spoxlite {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, words in (("summary", "list a model's nodes"), ("draw", "give a Mermaid flowchart")):
        command = commands.add_parser(name, help=words, description=words)
        command.add_argument("model", metavar="MODEL")
        command.add_argument(
            "--limit",
            type=int,
            default=DEFAULT_LIMIT,
            metavar="N",
            help="show the N nodes nearest the outputs, or all for 0 (default: %(default)s)",
        )
    words = "compare two models; exit with 0 if they are the same, 1 if not, 2 on trouble"
    command = commands.add_parser("diff", help=words, description=words)
    command.add_argument("a", metavar="A")
    command.add_argument("b", metavar="B")
    words = "write a model with the same results from fewer nodes"
    command = commands.add_parser("simplify", help=words, description=words)
    command.add_argument("model", metavar="IN")
    command.add_argument("target", metavar="OUT")
    command.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=DIMS",
        help="give an input other lengths, fixed or named, as in x=batch,3,64,64; may be repeated",
    )
    command.add_argument(
        "--float16", action="store_true", help="compute and store float32 as float16"
    )
    return parser


def _loaded(path: str) -> Model:
    try:
        return load(path)
    except SpoxliteError as error:
        if path in str(error):
            raise
        raise type(error)(f"{path}: {error}") from None


def _simplify(arguments: argparse.Namespace) -> str:
    # The other commands need none of the passes.
    from spoxlite._passes.deploying import before_and_after, for_production, parsed_shapes

    shapes, old = parsed_shapes(arguments.shape), _loaded(arguments.model)
    new = for_production(old, shapes, float16=arguments.float16)
    new.export(arguments.target)
    return before_and_after(old, new)


def _run(argv: Sequence[str] | None, terminal: TextIO | None) -> int:
    arguments = _parser().parse_args(argv)
    if arguments.command == "simplify":
        # Progress is shown as it happens.
        with redirect_stderr(terminal if terminal and terminal.isatty() else sys.stderr):
            print(_simplify(arguments))
        return SAME
    if arguments.command != "diff":
        print(_VIEWS[arguments.command](_loaded(arguments.model), limit=arguments.limit or None))
        return SAME
    if found := diff(_loaded(arguments.a), _loaded(arguments.b)):
        print(found)
    return DIFFERENT if found else SAME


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
                return _run(argv, terminal)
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
