"""The chart's copy of the admission policies. To renew it: `python -m tests.deploy.chart_policies`."""

import yaml

from reconciler.model import admission
from reconciler.model.policy import Policy
from tests.lab.tools import CHECKOUT

FILE = CHECKOUT / "docker" / "chart" / "policies.yaml"


def text():
    objects = [each for guard in admission.GUARDS for each in admission.manifests(guard, "", Policy())]
    head = "# Written by `python -m tests.deploy.chart_policies`, for templates/admission.yaml.\n"
    return head + yaml.safe_dump(objects, sort_keys=False, width=100)


if __name__ == "__main__":
    FILE.write_text(text())
