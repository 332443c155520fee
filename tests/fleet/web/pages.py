"""Reading a page as a person would, and asking for it as htmx does."""

import csv
import html
import io
import re

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import strip_tags

HTMX = {"HX-Request": "true"}
MARKUP = '"><img src=x>'


def text_of(response, status=200):
    assert response.status_code == status, response.content[-2000:]
    spaced = re.sub(r"</(td|th|dt|dd|li|p|span|div|h\d)>|<span class=\"sub\">", " ", response.text)
    return " ".join(html.unescape(strip_tags(spaced)).split())


def ids_in(response, prefix):
    return [int(number) for number in re.findall(rf'id="{prefix}-(\d+)"', response.text)]


def post(client, url, **data):
    return client.post(url, data, headers=HTMX)


def follow(client, response):
    assert "HX-Redirect" in response, (response.status_code, response.text)
    return client.get(response["HX-Redirect"])


def csv_rows(response):
    return list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"))))


def queries_for(client, url):
    with CaptureQueriesContext(connection) as queries:
        assert client.get(url).status_code == 200
    return len(queries)


def stays_text(response):
    return (
        response.status_code == 200 and "<img src=x" not in response.text and "&lt;img src=x" in response.text
    )
