"""A workbook's largest sheet as delimited text, so that one reader finds titles and headers."""

import csv
import zipfile
from datetime import date, datetime, time
from io import StringIO
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from phasorguard.core.errors import InputError

LARGEST_UNPACKED_BYTES = 1 << 30
_MOST_CELLS = 50_000_000


def sheet_as_text(source: str) -> bytes:
    too_large = InputError(f"{source} is too large a workbook: save it as CSV")
    try:
        size = Path(source).stat().st_size
        if zipfile.is_zipfile(source):
            with zipfile.ZipFile(source) as archive:
                size = sum(part.file_size for part in archive.infolist())
        if size > LARGEST_UNPACKED_BYTES:
            raise too_large
        book = CalamineWorkbook.from_path(source)
        sheets = (
            book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        )
        sheet = max(sheets, key=lambda one: one.height)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{source} is not a whole workbook: save it again or, if it is text, name it .csv"
        ) from error
    if sheet.height * sheet.width > _MOST_CELLS:
        raise too_large
    text = StringIO()
    rows = sheet.to_python(skip_empty_area=False)
    first = min((k for row in rows[:200] for k, cell in enumerate(row) if cell != ""), default=0)
    csv.writer(text, delimiter="\t").writerows(map(_written, row[first:]) for row in rows)
    return text.getvalue().encode()


def _written(cell: Any) -> Any:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    if type(cell) is date:
        return datetime.combine(cell, time())
    return " ".join(cell.split()) if isinstance(cell, str) else cell
