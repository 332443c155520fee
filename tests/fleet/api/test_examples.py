"""Runs the examples of docs/api.md. An id, or a text ending in an ellipsis, stands for the real one."""

import json
import re
import shlex
from pathlib import Path

from django.test import Client

from fleet.models import Plan
from fleet.services.admin.accounts import tokens

PAGE = (Path(__file__).parents[3] / "docs" / "api.md").read_text()
EXAMPLE = re.compile(r"```http\n(\w+) /api/v1/(\S+)\n(.*?)\n(\d{3})\n(.*?)```", re.DOTALL)
KUBECONFIG = """
apiVersion: v1
current-context: staging
contexts: [{name: staging, context: {cluster: staging, user: staging}}]
clusters: [{name: staging, cluster: {server: "https://cluster.invalid"}}]
users: [{name: staging, user: {token: abc}}]
"""


def check(shown, actual, real, key=""):
    if isinstance(shown, dict):
        for name, value in shown.items():
            check(value, actual[name], real, name)
    elif isinstance(shown, list):
        for pair in zip(shown, actual, strict=True):
            check(*pair, real)
    elif key == "id" or str(shown).endswith("…"):
        real[json.dumps(shown, ensure_ascii=False)] = json.dumps(actual)
    else:
        assert actual == shown, key


def filled(text, real):
    return re.sub(r'"[^"]*…"|(?<=[/ ])\d+(?=[/,}])', lambda found: real.get(found[0], found[0]), text)


def test_each_example_gives_the_reply_shown(shop, api):
    examples = EXAMPLE.findall(PAGE)
    assert len(examples) == PAGE.count("```http")
    real = {'"apiVersion: v1…"': json.dumps(KUBECONFIG)}
    for method, path, body, status, shown in examples:
        reply = api(method, filled(path, real), filled(body, real) or None, status=int(status))
        check(json.loads(shown), reply, real)
        for plan in Plan.objects.active():
            shop.run(plan)


def test_the_curl_example(shop, viewer):
    [command] = re.findall(r"^curl .*", PAGE, re.MULTILINE)
    _, _, header, url = shlex.split(command.replace("$TOKEN", tokens.create(None, viewer)[1]))
    assert Client(headers=dict([header.split(": ")])).get(url).json()["count"] == 1


def test_the_table_names_every_route_and_no_other(api):
    table = PAGE.partition("## Routes")[2].partition("## Lists")[0]
    named = {
        path for row in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE) for path in row.split("`")[1::2]
    }
    served = {path.removeprefix("/api/v1/") for path in api("GET", "schema/")["paths"]}
    assert named == {path.replace("{id}", "ID").replace("{name}", "NAME") for path in served}
