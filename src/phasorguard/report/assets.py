"""The scripts and styles of the pages, and how a saved page carries them."""

import gzip
import json
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any, NamedTuple

from markupsafe import Markup

LIBRARY = files("plotly") / "package_data" / "plotly.min.js"
STATIC = files("phasorguard.report") / "static"


class Scripts(NamedTuple):
    library: Markup
    own: Markup
    policy: Markup
    """Their hashes, so that the browser runs these two and no other."""


def static(name: str) -> Markup:
    return Markup((STATIC / name).read_text("utf-8"))


def packed(data: bytes) -> Markup:
    """Compressed, as text that needs no escaping."""
    return Markup(b64encode(gzip.compress(data, 6, mtime=0)).decode())


def packed_json(value: Any) -> Markup:
    return packed(json.dumps(value, separators=(",", ":"), allow_nan=False).encode())


@cache
def scripts(name: str) -> Scripts:
    """Plotly, the shared chart code, and the page's own script."""
    library = LIBRARY.read_bytes()
    own = Markup("\n").join(map(static, ("charts.js", "saved.js", name)))
    hashes = (b64encode(sha256(code).digest()).decode() for code in (library, own.encode()))
    return Scripts(packed(library), own, Markup(" ".join(f"'sha256-{one}'" for one in hashes)))
