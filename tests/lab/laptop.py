"""A person's own machine: a home of its own, their kubeconfig, and none of the server's settings."""

import subprocess

from tests.lab.product import INHERITED
from tests.lab.tools import tool


class Laptop:
    def __init__(self, product, kubeconfig, home, **env):
        self.home = home
        folders = [product.program.parent, tool("kubectl").parent, product.env["PATH"]]
        self.env = {name: product.env[name] for name in INHERITED if name in product.env} | {
            "PATH": ":".join(map(str, folders)),
            "HOME": str(home),
            "KUBECONFIG": str(kubeconfig),
            **env,
        }

    def run(self, script, status=0, stdin=""):
        """Run lines of bash, check their exit code, and return what they printed."""
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(
            command, env=self.env, cwd=self.home, input=stdin, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert not (self.home / ".local/share/fleetkeeper").exists(), "It made a server's home on the laptop."
        return done.stdout

    def log_in(self, api):
        self.run(f"fleetkeeper login {api.url}", stdin=api.token)
        return self
