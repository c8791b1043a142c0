"""Names the binary files that engineers bring and that are not read here."""

from pathlib import Path

from phasorguard.core.errors import InputError

_CAPTURE = "a packet capture", "save the stream's raw bytes as a .c37118 file (Follow Stream, Raw)"
_EXPORT = "export it as CSV, Parquet or COMTRADE"
_UNPACK = "unpack it, and give the files in it"
_BY_FIRST_BYTES = {
    b"MATLAB ": ("a MATLAB file", "save its table with writetable or parquetwrite"),
    **dict.fromkeys((b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1"), _CAPTURE),
    **dict.fromkeys((b"\xa1\xb2\x3c\x4d", b"\x0a\x0d\x0d\x0a"), _CAPTURE),
    b"\x89HDF": ("an HDF5 file", _EXPORT),
    b"TDSm": ("a LabVIEW TDMS file", _EXPORT),
    b"SQLite format": ("an SQLite database", _EXPORT),
    b"\x93NUMPY": ("a NumPy array", "give it to 'phasorguard dataset', or export it as CSV"),
    b"ARROW1": ("an Arrow file", _EXPORT),
    b"%PDF": ("a PDF document", _EXPORT),
    b"\x89PNG": ("a picture", "give the data that it shows"),
    b"PK\x03\x04": ("a zip archive or a workbook", f"{_UNPACK}, or end a workbook's name in .xlsx"),
    b"7z\xbc\xaf": ("a 7-Zip archive", _UNPACK),
    b"\xfd7zXZ": ("an xz archive", _UNPACK),
    b"BZh9": ("a bzip2 archive", _UNPACK),
    b"\x28\xb5\x2f\xfd": ("a Zstandard archive", _UNPACK),
    b"\x1f\x8b": ("a gzip file", "end its name in .gz"),
    b"PAR1": ("a Parquet file", "end its name in .parquet"),
    b"\xd0\xcf\x11\xe0": ("an Excel or other Office file", "end a workbook's name in .xls"),
    **dict.fromkeys(
        (bytes([0xAA, kind << 4 | version]) for kind in range(6) for version in (1, 2, 3)),
        ("a file of C37.118 frames", "end its name in .c37118"),
    ),
}
_BY_ENDING = {
    ".mat": _BY_FIRST_BYTES[b"MATLAB "],
    ".d": ("an openHistorian archive", _EXPORT),
    ".d2": ("an openHistorian archive", _EXPORT),
    ".pdat": ("a BPA PDAT file", _EXPORT),
    ".dst": ("a BPA DST file", _EXPORT),
    ".pkl": ("a Python pickle", _EXPORT),
    ".dat": ("binary data", "if it is COMTRADE, put its .cfg file beside it"),
}


def check_not_binary(source: str, head: bytes) -> None:
    """`head` is the file's first bytes."""
    known = next((one for start, one in _BY_FIRST_BYTES.items() if head.startswith(start)), None)
    if not known and b"\0" in head:
        known = _BY_ENDING.get(Path(source).suffix.lower())
    if known:
        raise InputError(f"{source} is {known[0]}, not a table of text: {known[1]}")
