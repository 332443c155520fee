"""The lint refuses a service that is on the wrong floor, or on none."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_service_on_the_wrong_floor_or_on_none_fails_the_lint(tmp_path):
    for package in ("fleet", "reconciler"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    services = tmp_path / "fleet" / "services"
    (services / "inventory" / "upwards.py").write_text("import fleet.services.approvals.gate\n")
    (services / "homeless.py").touch()

    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    lint = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    said = " ".join(lint.stdout.split())
    assert lint.returncode == 1
    assert "The floors of the services BROKEN" in said
    assert "fleet.services.inventory.upwards -> fleet.services.approvals.gate" in said
    assert "fleet.services.homeless" in said
