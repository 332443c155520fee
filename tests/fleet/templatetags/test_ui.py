import re
from datetime import timedelta
from pathlib import Path
from typing import get_args

import pytest
from django.utils import timezone
from django.utils.html import strip_tags

import fleet
from fleet.models import Health, Plan
from fleet.templatetags import lists, ui
from reconciler.executor.progress import StepProgress

ROOT = Path(fleet.__file__).parents[1]


def test_a_size_is_for_people_with_the_exact_one_on_hover():
    assert ui.size(1536 * 1024**2) == '<span class="nowrap" title="1,610,612,736 bytes">1.5 GiB</span>'


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (-7300, "2 hours ago"),
        (0, "just now"),
        (270_000, "in 3 days"),
        (7 * 86400 - 36, "in 7 days"),
        (86400 - 36, "in a day"),
        (3 * 3600 - 36, "in 3 hours"),
        (45 * 86400 - 36, "in 45 days"),
    ],
)
def test_a_time_is_for_people_with_the_exact_one_on_hover(monkeypatch, seconds, text):
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)
    moment = now + timedelta(seconds=seconds)
    assert strip_tags(ui.ago(moment)) == text
    assert f'title="{moment:%Y-%m-%d %H:%M:%S} UTC"' in ui.ago(moment)


@pytest.mark.parametrize(("hours", "text"), [(36, "1 day and 12 hours"), (45 * 24, "45 days")])
def test_a_setting_is_not_rounded(hours, text):
    assert ui.setting(hours * 3600) == text


@pytest.mark.parametrize(("millis", "text"), [(0, "0"), (250, "0.25"), (10_000, "10"), (1_000_000, "1,000")])
def test_cores(millis, text):
    assert ui.cores(millis) == text


def test_backticks_make_code_and_the_rest_stays_text():
    assert ui.with_code("Run `a <b>` & go") == "Run <code>a &lt;b&gt;</code> &amp; go"


def test_every_state_has_a_word_and_an_icon():
    assert {*Plan.State.values, *get_args(StepProgress.__annotations__["state"])} <= set(ui.STATES)
    assert set(lists.HEALTH) == set(Health)


def test_every_icon_in_a_template_exists():
    drawn = set(re.findall(r'<symbol id="(\w+)"', (ROOT / "static/fleet/icons.svg").read_text()))
    markup = "".join(path.read_text() for path in (ROOT / "templates").rglob("*.html"))
    assert set(re.findall(r'{% icon "(\w+)"', markup)) - drawn == set()
