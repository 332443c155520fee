"""What the recording of a release and its test share."""

import subprocess
from pathlib import Path

RELEASES = Path(__file__).parent / "releases"
DATABASES = ("sqlite", "postgres")
KEY = "the-key-of-the-recorded-releases-and-of-nothing-else"
PASSWORD = "a long pass phrase"


def in_django(product, code, *arguments):
    """Runs code beside the product, on its database, and returns what it prints."""
    command = [
        product.program.with_name("python"),
        "-c",
        f"import django; django.setup()\n{code}",
        *arguments,
    ]
    env = product.env | {"DJANGO_SETTINGS_MODULE": "fleet.settings"}
    done = subprocess.run(command, env=env, cwd=product.folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout
