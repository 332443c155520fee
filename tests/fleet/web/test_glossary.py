"""Each of Fleetkeeper's own words that a page links to is explained on the Glossary page."""

import re

from django.conf import settings

from fleet.templatetags.ui import term

[TEMPLATES] = settings.TEMPLATES[0]["DIRS"]


def test_every_linked_word_leads_to_its_entry(viewer, signed_in):
    sources = "".join(path.read_text() for path in TEMPLATES.rglob("*.html"))
    words = set(re.findall(r'{% term "([^"]+)"', sources))
    page = signed_in(viewer).get("/glossary/").text

    assert {"breaker", "scope", "standing approval"} <= words
    for word in words:
        [anchor] = re.findall(r'href="/glossary/#([^"]+)"', term(word))
        assert f'<div id="{anchor}"><dt>' in page
