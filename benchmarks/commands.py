"""Every command, as a whole process, at a usual size and at ten times that. One run, on SQLite.

Each size has a real API server with the controllers of PVs, and a Fleetkeeper with the database of `routes`.
The commands run in the order in which a person might use them, and those that write really do. The benchmark
fails if the command line has a command that is not run here.
"""

import contextlib
import http.client
import json
import os
import signal
import time
from pathlib import Path

import typer
import yaml

from benchmarks import growth, manifests, routes
from benchmarks.check import with_new_image
from benchmarks.growth import Cost, Pair
from benchmarks.measure import Row, run_process
from benchmarks.seed import seeded_lab
from fleet.cli.main import app
from tests.lab.control_plane import controller_manager
from tests.lab.processes import free_port
from tests.lab.product import SHORT_WAITS, Product
from tests.lab.waiting import eventually

PODS = (200, 2_000)
CONTROLLERS = ("garbagecollector", "persistentvolume-binder", "pvc-protection", "pv-protection")
# The commands name unused PVCs of the first set, which it has only with all its pods.
FEWEST_PODS = manifests.PODS_PER_SET


def run(bench):
    sizes = [
        (max(bench.sized(pods), FEWEST_PODS), bench.sized(rows))
        for pods, (rows, _) in zip(PODS, routes.SIZES, strict=True)
    ]
    usual, large = (_time_all(*size) for size in sizes)
    pairs = {label: Pair(usual[label], large[label]) for label in usual}
    missed = [
        name for name in command_names() if not any(f"{each} ".startswith(f"{name} ") for each in pairs)
    ]
    assert not missed, f"Add these commands to benchmarks/commands.py: {missed}"
    growth.print_all("Commands, with the server's CPU meanwhile", pairs)
    at = f"{sizes[0][0]:,} and {sizes[1][0]:,} pods, {sizes[0][1]:,} and {sizes[1][1]:,} rows of each kind"
    yield growth.summary(f"commands, {at}", pairs)
    longest = sorted(large, key=lambda label: -large[label].seconds)[: growth.NAMED]
    yield Row(
        "The longest waits for a command, at the larger size",
        ", ".join(f"`{label}` {large[label].seconds:.1f} s" for label in longest),
    )


def command_names(group=None):
    """Yield the words of each command of the command line, such as `token add`."""
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from (f"{name} {inner}" for inner in command_names(command))
        else:
            yield name


def _time_all(pods, rows):
    with contextlib.ExitStack() as stack:
        product = stack.enter_context(Product())
        with routes.server(product.home) as call:
            # No command reads the stored snapshot of the seeded database, so it is kept small.
            seeding = call("seed", rows, FEWEST_PODS)
            lab = stack.enter_context(seeded_lab(pods))
            seeding.result()
            call("make_idle").result()
        stack.enter_context(controller_manager(lab, CONTROLLERS))
        terminal = _Terminal(product, lab, pods)
        # First, as `check` finds nothing to destroy once the PVs are protected.
        _reading_with_a_kubeconfig(terminal)
        _on_the_server(terminal)
        _with_a_server(terminal)
        _writing_with_a_kubeconfig(terminal)
        return terminal.costs


class _Terminal:
    """Runs commands, and keeps what each cost by its words."""

    def __init__(self, product, lab, pods):
        self.product, self.lab, self.costs = product, lab, {}
        product.env["KUBECONFIG"] = str(lab.kubeconfig)
        sets = (
            manifests.clone_set(index, manifests.PODS_PER_SET) for index in range(manifests.set_count(pods))
        )
        (product.folder / "chart.yaml").write_text(yaml.safe_dump_all(map(with_new_image, sets)))
        (product.folder / "policy.json").write_text('{"min_age_seconds": 0}')

    def run(self, words, *more, exit_code=0, says=""):
        """Run `fleetkeeper WORDS MORE`, and return its output. `more` is left out of the label."""
        product, output = self.product, self.product.folder / "output"
        command, before = [product.program, *words.split(), *more], self._server_cpu_seconds()
        usage = run_process(command, output, exit_code, env=product.env, cwd=product.folder)
        served = self._server_cpu_seconds() - before
        self.costs[words] = Cost(usage.cpu_seconds + served, seconds=usage.seconds)
        text = output.read_text()
        assert says in text, f"`fleetkeeper {words}` printed {text[:2000]}"
        return text

    def start(self, name, *options, port):
        """Start a lasting command, and time it until it answers on that port."""
        started, before = time.perf_counter(), self._server_cpu_seconds()
        child = self.product.start(name, *options, port)
        child.wait_until(lambda: _answers(port))
        seconds = time.perf_counter() - started
        self.costs[f"{name} (until it serves)"] = Cost(self._server_cpu_seconds() - before, seconds=seconds)

    def _server_cpu_seconds(self):
        running = (child.pid for child in self.product.children if child.process.poll() is None)
        return sum(map(_cpu_seconds_under, running))


def _cpu_seconds_under(pid):
    """Return the CPU time of a process and of all that it has started, from Linux's /proc."""
    try:
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(_cpu_seconds_under, children))


def _answers(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    with contextlib.closing(connection):
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200


def _on_the_server(terminal):
    run, product = terminal.run, terminal.product
    run("migrate")
    run("user add ada --role viewer")
    run("user grant ada --role admin")
    for words in ("user link ada", "user deactivate ada", "user reactivate ada"):
        run(words)
    run("user list", says="ada")
    run("token add ada")
    run("token revoke", run("token list", says="ada").split()[0])
    run("cluster add direct --allow-writes")
    run("cluster protect direct team-0 --yes")
    run("cluster unprotect direct team-0")
    run("cluster list", says="direct")
    (product.folder / "fleet.yaml").write_text(run("config export", says="cluster-7"))
    run("config apply fleet.yaml")
    run("cluster remove direct")
    for words in ("audit head", "audit verify", "audit export", "key new", "key rotate", "backup backup.db"):
        run(words)
    terminal.start("up", "--port", port=product.port)
    product.stop(signal.SIGTERM)


def _with_a_server(terminal):
    run, product = terminal.run, terminal.product
    terminal.start("web", "--port", port=product.port)
    for name in ("worker", "beat"):
        terminal.start(name, "--probe-port", port=free_port())
    admin = product.client("ada")
    product.env["FLEETKEEPER_TOKEN"] = admin.token
    run("login", product.url)
    del product.env["FLEETKEEPER_TOKEN"]

    run("connect live --allow-writes --yes")
    admin.patch("clusters/live/", {"policy": SHORT_WAITS | {"interval_seconds": 3600}})
    for _ in range(2):
        admin.post("clusters/live/reconcile/")
        product.wait_until_watched("live")
    run("clusters", says="live")
    run("findings", says="scratch-00000")
    run("findings --cluster live -o wide", says="scratch-00000")
    for words in ("plans", "savings", "savings -o json"):
        run(words)
    run("check chart.yaml --cluster live", exit_code=1)

    here = ("-n", "team-0", "--cluster", "live")

    def propose(words):
        return json.loads(run(f"{words} --propose -o json", *here))["id"]

    run("fix pvc/scratch-00000 --remedy quarantine --yes", *here)
    run("approve --yes", propose("fix pvc/scratch-0000a --remedy quarantine"))
    run("cancel --yes", propose("fix pvc/scratch-00014 --remedy quarantine"))
    eventually(lambda: len(admin.rows("quarantine/", cluster="live")) == 2, interval=0.5)
    run("quarantine --cluster live", says="scratch-00000")
    run("reject --yes", propose("purge pvc/scratch-0000a"))
    run("restore pvc/scratch-00000 --yes -n team-0 --cluster live")
    run("protect team-0 --yes --cluster live")
    run("guard --cluster live", says="AdmissionPolicy")
    run("disconnect live --yes")
    run("logout")
    product.stop()


def _reading_with_a_kubeconfig(terminal):
    run = terminal.run
    run("scan --policy policy.json", says="scratch-00000")
    run("preview cloneset/team-0/app-0 --replicas 50")
    run("preview node/node-0")
    run("check chart.yaml", exit_code=1)
    run("rbac --writes --crds", says="ClusterRole")
    run("guard team-*", says="AdmissionPolicy")


def _writing_with_a_kubeconfig(terminal):
    run, lab = terminal.run, terminal.lab
    run("protect team-* --yes")
    claim = lab.get("PersistentVolumeClaim", "team-0", "scratch-0001e")
    lab.delete(claim)
    lab.wait(lab.volume_of(claim), lambda volume: volume["status"]["phase"] == "Released")
    run("quarantine -A", says="scratch-0001e")
    run("restore pvc/scratch-0001e -n team-0 --yes")
