"""Kubernetes quantities, such as `10Gi` and `500m`."""

import math
import re
from decimal import Decimal
from functools import lru_cache

# YAML that people write leaves plain numbers unquoted.
Quantity = str | int | float

_SCALES = {
    **{f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", 1)},
    **{prefix: Decimal(1000) ** power for power, prefix in enumerate("num_kMGTPE", -3)},
}
# One EiB: no real size is near it, and it leaves room in 64 bits.
LARGEST = 2**60
_FORM = re.compile(
    r"([+-]?(?:\d{1,64}(?:\.\d{0,64})?|\.\d{1,64})(?:[eE][+-]?\d{1,2})?)([KMGTPE]i|[numkMGTPE])?"
)


@lru_cache(maxsize=1024)
def amount(quantity: Quantity) -> Decimal:
    """Return the quantity as a number. An invalid one counts as zero, since sizes only inform."""
    match = _FORM.fullmatch(str(quantity))
    value = Decimal(match[1]) * _SCALES[match[2] or "_"] if match else Decimal(0)
    return max(Decimal(0), min(value, Decimal(LARGEST)))


@lru_cache(maxsize=1024)
def whole(quantity: Quantity) -> int:
    return math.ceil(amount(quantity))


def typed_size(text: str) -> int | None:
    """Return the bytes in a size that a person typed, such as `500Gi` or `2 TB`.

    Return None if it is not a size in bytes, such as `500m`, which would be half a byte.
    """
    text = "".join(text.split()).removesuffix("B")
    match = _FORM.fullmatch(text)
    if not match or text.startswith("-") or match[2] in ("n", "u", "m"):
        return None
    return whole(text) if match[2] or amount(text) % 1 == 0 else None


@lru_cache(maxsize=1024)
def format_bytes(size: int) -> str:
    """Return a size in binary units, as PVs are sized: `20 GiB`, `1.5 TiB`."""
    units = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
    power = min(max(size.bit_length() - 1, 0) // 10, len(units) - 1)
    return f"{size / 1024**power:.1f}".removesuffix(".0") + f" {units[power]}"
