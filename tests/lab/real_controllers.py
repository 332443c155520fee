"""The lab of `make test-real`, with the real Kruise and the real Volcano. See CONTRIBUTING.md."""

import contextlib

from tests.lab.control_plane import start_lab
from tests.lab.crds import SCHEDULER_PLUGINS_GROUP
from tests.lab.neighbours.kruise import kruise_definitions, start_kruise
from tests.lab.neighbours.volcano import start_volcano, volcano_definitions
from tests.lab.standins.runner import StandIns


@contextlib.contextmanager
def start_real_lab(folder, *, volcano=True, more_crds=(), **options):
    """Start a control plane with Kruise and Volcano. The kubelet and the provisioner are stand-ins."""
    definitions = [*kruise_definitions(folder), SCHEDULER_PLUGINS_GROUP, *more_crds]
    if volcano:
        definitions += volcano_definitions(folder)
    with (
        start_lab(crds=False, stand_ins=False, more_crds=definitions, **options) as lab,
        StandIns(lab, clonesets=False) as lab.stand_ins,
        start_volcano(lab, folder) if volcano else contextlib.nullcontext(),
        start_kruise(lab, folder),
    ):
        yield lab
