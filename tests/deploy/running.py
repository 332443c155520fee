"""Running a container's command as a process, since the tests have no container engine."""

from tests.lab.objects import phase_of
from tests.lab.processes import free_port


def on_loopback(words, port):
    return [word.replace("0.0.0.0", "127.0.0.1").replace("8000", str(port)) for word in words]


def ports_for(names, product):
    """Each container has port 8000 to itself."""
    return {name: product.port if name == "web" else free_port() for name in names}


def assert_a_plan_runs(admin, lab, namespace):
    """It takes every process: beat and a worker to find the claim, the web server and a worker to fix it."""
    claim = lab.bound_claim(namespace, "scratch")
    finding = admin.wait_for_finding("orphan-claim", "scratch", "quarantine", namespace=namespace)
    plan = admin.post("plans/", {"finding": finding["id"], "remedy": "quarantine"})
    admin.approve(plan)
    assert admin.wait_for_end(plan)["state"] == "succeeded"
    assert lab.refresh(claim) is None
    assert phase_of(lab.volume_of(claim)) == "Released"
