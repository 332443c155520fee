import pytest

from reconciler.model import selectors

LABELS = {"app": "db", "example.com/tier": "gold"}


@pytest.mark.parametrize(
    ("written", "matches"),
    [
        ("", True),
        ({}, True),
        ("app=db", True),
        (" app == db , example.com/tier ", True),
        ("app=db,example.com/tier!=gold", False),
        ("app in (web, db),!scratch", True),
        ("app notin (web,db)", False),
        ("scratch!=true", True),
        ("app=", False),
        ({"app": "db"}, True),
        ({"matchLabels": {"app": "web"}}, False),
        ({"matchExpressions": [{"key": "app", "operator": "In", "values": ["db"]}]}, True),
    ],
)
def test_each_way_of_writing_one(written, matches):
    selector = selectors.parse(written)
    assert selector.matches(LABELS) is matches
    assert selectors.parse(selectors.as_text(selector)) == selector


@pytest.mark.parametrize(
    "written",
    [
        "app: db",
        "app=db,",
        "!app=db",
        "app=a b",
        "app in db",
        "app=db*",
        "a," * 3000,
        {"app": True},
        {"matchLabels": {}, "app": "db"},
        {"matchExpressions": [{"key": "app", "operator": "in", "values": ["db"]}]},
        {"matchExpressions": [{"key": "app", "operator": "In"}]},
    ],
    ids=lambda written: str(written)[:40],
)
def test_one_that_could_be_misread_is_refused(written):
    with pytest.raises(ValueError, match=r"selector|NotIn"):
        selectors.parse(written)
