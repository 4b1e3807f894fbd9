"""Byte counts as people write them."""

import math
import re
from numbers import Real

_PREFIXES = "kmgtp"
_SIZE = re.compile(r"(\d+\.?\d*(?:e\d+)?|\.\d+)\s*(?:([kmgtp])(i?))?b?")


def parse_bytes(size: str | float) -> int:
    """Read a size such as "2GB" (2e9), "512 MiB" or a plain number of bytes."""
    count = 0.0
    if isinstance(size, Real) and not isinstance(size, bool):
        count = float(size)
    elif match := _SIZE.fullmatch(str(size).strip().lower()):
        number, prefix, binary = match.groups()
        power = _PREFIXES.index(prefix) + 1 if prefix else 0
        count = float(number) * (1024 if binary else 1000) ** power
    if not 1 <= count < math.inf:
        raise ValueError(f"{size!r} is not an amount of memory; write it like '2GB' or '512MB'.")
    return int(count)


def format_bytes(count: float) -> str:
    """Three significant digits, rounded up so that the text is enough as a limit."""
    for unit in ("B", "kB", "MB", "GB", "TB", "PB"):
        if count <= 999 or unit == "PB":
            break
        count /= 1000
    step = 1 if count >= 100 else 10 if count >= 10 else 100
    return f"{math.ceil(round(count * step, 6)) / step:g} {unit}"
