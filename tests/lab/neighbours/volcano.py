"""Volcano's controller manager and scheduler."""

import contextlib

from tests.lab.neighbours.programs import Programs, definitions_in, install_definitions, supplied


def volcano_definitions(folder):
    directories = sorted((supplied(folder, "volcano") / "config/crd").glob("*/bases"))
    return [each for directory in directories for each in definitions_in(directory)]


@contextlib.contextmanager
def start_volcano(lab, folder):
    install_definitions(lab, volcano_definitions(folder))
    with Programs(lab, folder) as programs:
        # Neither opens a port unless it is asked for metrics or health checks.
        common = (f"--kubeconfig={lab.kubeconfig}", "--leader-elect=false")
        programs.run("vc-controller", *common)
        scheduler = programs.run(
            "vc-scheduler", *common, "--cache-dumper=false", DEBUG_SOCKET_DIR=programs.home
        )
        scheduler.wait_until(lambda: lab.get("Queue", "", "default"))
        lab.group_scheduler = "volcano"
        yield
