import re
from pathlib import Path

import pytest

from reconciler.planner.scan import RULES

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_rule_has_a_section():
    assert set(RULES) <= anchors(ROOT / "docs" / "rules.md")


def test_the_example_rule_passes_its_example_test(monkeypatch):
    rule, test = re.findall(r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.DOTALL)
    defined = {}
    exec(rule + test, defined)
    monkeypatch.setitem(RULES, defined["NAME"], defined["RULE"])

    defined["test_only_a_failed_volume_is_reported"]()
