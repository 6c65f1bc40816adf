"""Users' text and values in messages and models."""

from numbers import Integral

from spoxlite.errors import BadTypeError, BadValueError, SpoxliteError


class ErrorsOf:
    """A block whose errors start with the name of the operator or function at work."""

    __slots__ = ("_subject",)

    def __init__(self, subject: str) -> None:
        self._subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, SpoxliteError):
            raise type(error)(f"{self._subject}: {error}") from None


def shorten(text: str, limit: int = 60) -> str:
    """The text, cut to at most `limit` characters."""
    return text if len(text) <= limit else text[: limit - 3] + "..."


def printable(line: str) -> str:
    """A name must not start a line of its own, or drive the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)


def show(value: object) -> str:
    """A value for an error message: short, however large the value is."""
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        is_masked = type(value).__name__ == "MaskedConstant"
        value = "masked" if is_masked else value.item()
    if isinstance(value, str | bytes):
        return shorten(repr(value[:80]))
    if isinstance(value, int) and value.bit_length() > 200:
        return f"an int of {value.bit_length()} bits"
    if hasattr(value, "__len__") and not isinstance(value, type):
        return f"a {type(value).__name__}"
    return shorten(repr(value))


def checked_text(text: object, what: str, *, empty: bool = False) -> str:
    """`text`, if it is a str that protobuf can store."""
    if not isinstance(text, str):
        raise BadTypeError(f"{what} must be a str, not {show(text)}.")
    if not text and not empty:
        raise BadValueError(f"{what} must not be empty.")
    try:
        return text.encode().decode()
    except UnicodeEncodeError:
        raise BadValueError(f"{what} {show(text)} holds a lone surrogate.") from None


def checked_limit(limit: int | None, caller: str) -> int | None:
    """The most rows that a text may show, or None for all."""
    if limit is not None and (not isinstance(limit, Integral) or limit < 0):
        raise BadValueError(f"{caller}: limit must be a count or None, not {show(limit)}.")
    return limit
