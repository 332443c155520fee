"""Whatever users read is in Kubernetes' own words, with one meaning for each."""

import ast
import re
from pathlib import Path

import pytest
from django import forms
from django.urls import get_resolver

from reconciler.planner import catalog

ROOT = Path(__file__).parent.parent

SAY_INSTEAD = {
    r"claims?": "PVC",
    r"volumes?": "PV",
    r"holds?|held|holding": "pause, waits on, uses quota, or contains",
    r"lift\w* (the|a|that|its) pause": "unpause",
    r"lets? (\w+ ){0,2}(PVs?|data) go": "delete the PV and its data",
    r"tid(y|ies|ied)": "restore reclaim policies",
    r"put[- ]backs?": "rollback",
    r"toss-ups?": "tie",
    r"fallout": "impact",
    r"rivals?": "field manager",
}
# Kubernetes' own terms for entries in a pod's `volumes`.
ALLOWED = re.compile(r"(ephemeral|inline) volume")
# Their strings with spaces are for programs: lists of a manifest's fields, and jq.
NOT_PROSE = {
    "reconciler/controllers/apply/schema.py": "topologySpread",
    "reconciler/steps/volumes.py": "claimUid",
}
# Keys and names stay as they are documented: keep-claims, claim_name, `volumes`, .claim, "claim": …
NAME_BEFORE, NAME_AFTER = r"(?<![\w`./{-])", r"(?![\w`/-]|\.\w)"


def old_words(text):
    text = ALLOWED.sub("", text)
    return [
        f'"{found[0]}": say {better}'
        for words, better in SAY_INSTEAD.items()
        if (found := re.search(f"{NAME_BEFORE}({words}){NAME_AFTER}", text, re.IGNORECASE))
    ]


def is_prose(text):
    """A single word in lower case is a key, an icon or a state."""
    return " " in text or text[:1].isupper()


def python_texts(source, *, docstrings=False):
    nodes = list(ast.walk(ast.parse(source)))
    unseen = {
        node.value
        for node in nodes
        if isinstance(node, ast.Expr) and (not docstrings or node.col_offset == 0)
    }
    # The name that a struct's field is stored under.
    unseen |= {node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "name"}
    nouns = {
        node.args[-1]
        for node in nodes
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "count"
    }
    strings = (node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return (node.value for node in strings if node not in unseen and (is_prose(node.value) or node in nouns))


def template_texts(source):
    code = re.compile(r"{%.*?%}|{{.*?}}|{#.*?#}", re.DOTALL)
    for tag in code.findall(source):
        yield from filter(is_prose, re.findall(r'"([^"]*)"', tag))
    html = code.sub(" ", source)
    yield from re.findall(r'(?:title|aria-label|data-label|placeholder|alt)="([^"]*)"', html)
    yield from re.split(r"<[^>]*>", html)


def script_texts(source):
    code = re.sub(r"(?m)(^|\s)//.*", "", source)
    return filter(is_prose, (text for _, text in re.findall(r"""(["'`])(.*?)\1""", code)))


def in_source():
    for path in (*ROOT.glob("fleet/**/*.py"), *ROOT.glob("reconciler/**/*.py")):
        name = path.relative_to(ROOT).as_posix()
        # There, a docstring is the help of a command or an endpoint.
        texts = python_texts(path.read_text(), docstrings=name.startswith(("fleet/api/", "fleet/cli/")))
        yield from ((name, text) for text in texts if not (name in NOT_PROSE and NOT_PROSE[name] in text))


def in_pages():
    for pattern, texts in (("templates/**/*.html", template_texts), ("static/**/*.js", script_texts)):
        yield from ((path.name, text) for path in ROOT.glob(pattern) for text in texts(path.read_text()))


def made_from_names():
    """A title or label that is left out is made from a name, which may well have an old word."""
    for rule in catalog.RULES.values():
        yield from ((rule.name, catalog.traits_of(rule.name, remedy).title) for remedy in rule.remedies)
    yield from ((action, catalog.traits_of("", action).title) for action in catalog.REQUESTS)
    assert get_resolver().url_patterns  # This imports every view, and so every form.
    classes = [forms.Form]
    for form in classes:
        classes += form.__subclasses__()
        for name, field in form.base_fields.items():
            yield form.__name__, str(field.label or name.replace("_", " "))


@pytest.mark.parametrize("texts", [in_source, in_pages, made_from_names])
def test_users_read_no_old_word(texts):
    found = list(texts())

    assert len(found) > 50
    assert [f"{where}: {text.strip()} ({fault})" for where, text in found for fault in old_words(text)] == []


@pytest.mark.parametrize(
    ("texts", "source", "faults"),
    [
        (python_texts, 'say(f"Deletes {n} claims.")', 1),
        (python_texts, 'count(n, "volume")', 1),
        (python_texts, 'table(("Claim", "Size"))', 1),
        (python_texts, 'Rule(icon="claim", title=f"Propose keep-claims for {claim.name}")', 0),
        (template_texts, "<p>{{ n }} claim{{ n|pluralize }}</p>", 1),
        (template_texts, '{% badge "Toss-up" "info" %}<a title="Lift the hold">', 2),
        (template_texts, '<a id="hold">{% icon "volume" %}{{ volume.name }}</a>', 0),
        (script_texts, "tell(`${n} volumes`); // the claim's row", 1),
    ],
)
def test_sentences_are_told_from_names(texts, source, faults):
    assert sum(len(old_words(text)) for text in texts(source)) == faults
