import pytest

from reconciler.model.quantity import LARGEST, format_bytes, whole


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [
        ("10Gi", 10 * 1024**3),
        ("1.5G", 1_500_000_000),
        ("12e3", 12_000),
        ("500m", 1),
        (7, 7),
        ("ten", 0),
        ("-1Gi", 0),
        ("9" * 5000, 0),
        ("9e99", LARGEST),
    ],
    ids=lambda value: str(value)[:8],
)
def test_whole(quantity, expected):
    assert whole(quantity) == expected


def test_sizes_are_shown_in_binary_units():
    assert [format_bytes(size) for size in (0, 1536, LARGEST)] == ["0 B", "1.5 KiB", "1 EiB"]
