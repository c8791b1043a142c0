"""Writes that leave either the old file or the whole new one."""

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import get_native_id

from phasorguard.core.errors import InputError

PathLike = str | os.PathLike[str]
_FULL_BELOW_BYTES = 1 << 20


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which replaces it if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{get_native_id()}.{target.name}")
    try:
        yield scratch
        scratch.replace(target)
    except Exception as error:
        if number := _lack_of_room(error, target.parent):
            raise OSError(number, os.strerror(number), str(target)) from error
        raise
    finally:
        scratch.unlink(missing_ok=True)


def _lack_of_room(error: Exception, folder: Path) -> int:
    """The system's error number, or 0. Polars and PyTorch wrap a failed write in their own."""
    quoted = re.search(r"os error (\d+)", str(error))
    number = getattr(error, "errno", None) or (int(quoted[1]) if quoted else 0)
    if number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return number
    full = not isinstance(error, InputError) and shutil.disk_usage(folder).free < _FULL_BELOW_BYTES
    return errno.ENOSPC * full


@contextmanager
def claimed(output: PathLike) -> Iterator[None]:
    """Keep other runs off an output for the block. A killed run's claim ends with it."""
    from filelock import FileLock, Timeout

    target = Path(output).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    marker = target.with_name(f".{target.name}.lock")
    try:
        held = FileLock(marker).acquire(blocking=False)
    except Timeout as error:
        raise InputError(
            f"another run is writing {output}: wait for it to end, or choose another name"
        ) from error
    with held:
        try:
            yield
        finally:
            # Windows refuses while the file is open, and its lock removes the file by itself.
            with suppress(OSError):
                marker.unlink()


def check_output(output: PathLike | None, *inputs: object) -> None:
    """Refuse, before any work is done, an output file that would destroy something."""
    if output is None or not Path(output).exists():
        return
    if Path(output).is_dir():
        raise InputError(f"{output} is a folder: give a file name for the output")
    files = (Path(source) for source in inputs if isinstance(source, str | os.PathLike))
    if any(file.exists() and file.samefile(output) for file in files):
        raise InputError(f"{output} is also an input: choose another name for the output")
