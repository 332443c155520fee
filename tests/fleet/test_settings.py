"""Settings are read once a process, so each case starts one."""

import json
import logging
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import fleet
from fleet.home import new_key
from fleet.logs import json_formatter
from reconciler.model.policy import Policy
from tests.lab.product import Product

ROOT = Path(fleet.__file__).parent.parent


def python(product, *arguments):
    env = product.env | {"DJANGO_SETTINGS_MODULE": "fleet.settings"}
    return subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True, check=False)


def test_production_passes_the_deployment_checks(own_servers):
    with Product({"FLEETKEEPER_URL": "https://fleetkeeper.example.com", "SECRET_KEY": new_key()}) as product:
        done = python(product, "-m", "django", "check", "--deploy", "--fail-level=INFO")
    assert done.returncode == 0, done.stderr


def test_a_fresh_home_is_private_and_keeps_its_key(own_servers):
    with Product() as product:
        code = "from fleet import settings; print(settings.SECRET_KEY, settings.DEBUG)"
        first, second = (python(product, "-c", code).stdout for _ in range(2))
        modes = [stat.S_IMODE(path.stat().st_mode) for path in (product.home, product.home / "secret-key")]
    assert re.fullmatch(r"\S{50,} False\n", first)
    assert (second, modes) == (first, [0o700, 0o600])


@pytest.mark.parametrize(
    ("env", "named"),
    [
        ({"FLEETKEEPER_URL": "fleetkeeper.example.com"}, "FLEETKEEPER_URL"),
        ({"DATABASE_URL": "mysql://user:hunter2@127.0.0.1/fleet"}, "DATABASE_URL"),
        ({"DATABASE_URL": "postgres://user:hunter2/x@127.0.0.1/fleet"}, "DATABASE_URL"),
        ({"BROKER_URL": "user:hunter2@127.0.0.1:6379"}, "BROKER_URL"),
        ({"BROKER_URL": "rediss://:hunter2@127.0.0.1?ssl_cert_reqs=Required"}, "BROKER_URL"),
        ({"FLEETKEEPER_CREDENTIAL_KEYS": "hunter2"}, "FLEETKEEPER_CREDENTIAL_KEYS"),
        ({"FLEETKEEPER_SESSION_HOURS": "12h"}, "FLEETKEEPER_SESSION_HOURS"),
        ({"FLEETKEEPER_LOG_LEVEL": "loud"}, "FLEETKEEPER_LOG_LEVEL"),
        ({"OIDC_ISSUER": "http://id.example.com"}, "OIDC_ISSUER"),
    ],
)
def test_a_bad_variable_is_named_in_one_line_without_its_secret(own_servers, env, named):
    with Product(env) as product:
        done = product.cli("migrate", check=False)
    assert done.returncode == 2
    assert re.fullmatch(rf"Error: .*{named}.*\n", done.stderr)
    assert "hunter2" not in done.stderr


def test_postgresql_connections_send_keepalives_as_often_as_the_url_says(own_servers):
    code = "from fleet import settings; print(settings.DATABASES['default']['OPTIONS']['keepalives_idle'])"
    for query, seconds in (("", "20\n"), ("?keepalives_idle=90", "90\n")):
        with Product({"DATABASE_URL": f"postgres://user@127.0.0.1/fleet{query}"}) as product:
            assert python(product, "-c", code).stdout == seconds


def test_a_log_record_is_one_line_of_json_without_the_request(rf):
    record = logging.makeLogRecord(
        {"msg": "two\nlines", "cluster": "prod", "request": rf.get("/?key=hunter2")}
    )
    line = json_formatter().format(record)
    assert "\n" not in line
    assert json.loads(line).keys() == {"time", "level", "logger", "message", "cluster"}


def test_the_manual_lists_every_variable_and_policy_field():
    manual = (ROOT / "docs" / "configuration.md").read_text()
    variables = set(re.findall(r'\(\s*"([A-Z]+_[A-Z_]+)"', (ROOT / "fleet" / "settings.py").read_text()))
    assert "DATABASE_URL" in variables
    names = (variables - {"HTTP_X_FORWARDED_PROTO"}) | set(Policy.__struct_fields__)
    assert [name for name in sorted(names) if f"`{name}`" not in manual] == []
