import pytest

from fleet.models import DailyTotal
from fleet.models.scoped import in_namespaces
from reconciler.model import globs
from tests import builders as b

NAMESPACES = ["", "preview", "preview-1", "preview-12", "my-preview-1", "shop"]


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("patterns", "matched"),
    [
        ([], []),
        (["preview"], ["preview"]),
        (["preview-*"], ["preview-1", "preview-12"]),
        (["preview-?", "shop"], ["preview-1", "shop"]),
        (["*-1"], ["preview-1", "my-preview-1"]),
        (["*"], NAMESPACES[1:]),
        (["**"], NAMESPACES[1:]),
        ([f"n{number}-*" for number in range(999)] + ["s*"], ["shop"]),
    ],
)
def test_the_planner_and_the_database_match_the_same_namespaces(cluster, patterns, matched):
    DailyTotal.objects.bulk_create(DailyTotal(cluster=cluster, day=b.NOW, namespace=n) for n in NAMESPACES)

    assert [name for name in NAMESPACES if globs.matches(name, patterns)] == matched
    assert [
        row.namespace for row in DailyTotal.objects.filter(in_namespaces(*patterns)).order_by("pk")
    ] == matched
