"""Runs the commands that need no database."""

import json
import sys
from pathlib import Path

from typer.testing import CliRunner

from fleet.cli.main import app
from tests import builders as b

FLEETKEEPER = Path(sys.executable).with_name("fleetkeeper")
FROM_STDIN = ("--file", "-", "--at", b.ago(0))


def dump(*manifests):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(b.flatten(manifests))})


def run(*words, stdin=None):
    return CliRunner().invoke(app, [str(word) for word in words], input=stdin, catch_exceptions=False)


def run_json(*words, stdin=None):
    result = run(*words, "-o", "json", stdin=stdin)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)
