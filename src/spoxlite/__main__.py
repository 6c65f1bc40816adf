"""The command `spoxlite`: look at a model, or compare two."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence

from spoxlite._models.diff import diff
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
    parser = argparse.ArgumentParser(prog="spoxlite", description="Look at ONNX models.")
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
    return parser


def _loaded(path: str) -> Model:
    try:
        return load(path)
    except SpoxliteError as error:
        if path in str(error):
            raise
        raise type(error)(f"{path}: {error}") from None


def _run(arguments: argparse.Namespace) -> int:
    if arguments.command != "diff":
        print(_VIEWS[arguments.command](_loaded(arguments.model), limit=arguments.limit or None))
        return SAME
    if found := diff(_loaded(arguments.a), _loaded(arguments.b)):
        print(found)
    return DIFFERENT if found else SAME


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(arguments)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would try to flush again.
        sys.stdout = None
        return TROUBLE
    except Exception as error:
        # Python's own status for any error is 1, which would say that two models differ.
        words = str(error) if isinstance(error, SpoxliteError | OSError) else repr(error)
        print(printable(f"spoxlite: {' '.join(words.split())}"), file=sys.stderr)
        return TROUBLE


if __name__ == "__main__":
    sys.exit(main())
