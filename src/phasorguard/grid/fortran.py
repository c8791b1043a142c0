"""Text and numbers as PSS/E's free-format files hold them."""

from pathlib import Path

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike

LARGEST_BYTES = 200 << 20
_SMALLEST, _LARGEST = 1e-38, 3.5e38
"""The range of single precision, in which PSS/E keeps its data."""


def read_lines(path: PathLike) -> list[str]:
    """Only names hold letters outside ASCII, and they are not used, so any 8-bit text will do."""
    if not Path(path).is_file() or Path(path).stat().st_size > LARGEST_BYTES:
        raise InputError(f"{path} is not a file of under {LARGEST_BYTES >> 20} MB: check the path")
    text = Path(path).read_text("utf-8-sig", "replace")
    if "\0" in text[:1000]:
        raise InputError(f"{path} is binary or UTF-16: save it as plain ASCII or UTF-8 text")
    return text.rstrip("\x1a\n").split("\n")


def unquoted(field: str) -> str:
    return field.strip("'\"").strip().upper()


def as_number(field: str) -> float | None:
    """None unless the field is a number in range. Its exponent may be marked with a D."""
    try:
        value = float(field.replace("D", "E").replace("d", "e"))
    except ValueError:
        return None
    if abs(value) < _SMALLEST:
        return 0.0
    return value if abs(value) <= _LARGEST else None
