"""What both recorders do: spell a CloneSet in either API version, wait for rest, and dump a namespace."""

from tests.lab.objects import is_deleted, name_of

VERSIONS = ("v1alpha1", "v1beta1")
# A recording that is taken too early is wrong for good, so this is far longer than tests wait.
QUIET_SECONDS = 4


def strategies(version, *, policy=None, reuse=None, **rolling):
    """Return a CloneSet's `updateStrategy` and `scaleStrategy`. What is None is left to its default."""
    alpha = version == "v1alpha1"
    rolling["type" if alpha else "podUpdatePolicy"] = policy
    rolling = {key: value for key, value in rolling.items() if value is not None}
    fields = {}
    if policy == "OnDelete":
        fields["updateStrategy"] = {"type": policy}
    elif rolling:
        fields["updateStrategy"] = rolling if alpha else {"rollingUpdate": rolling}
    if reuse is not None:
        fields["scaleStrategy"] = {"disablePVCReuse": not reuse} if alpha else {"enablePVCReuse": reuse}
    return fields


def wait_for_rest(lab):
    lab.kruise.settle(QUIET_SECONDS)
    lab.stand_ins.settle()


def living(lab, kind, namespace):
    """Return the objects of a kind that are not being deleted, by name."""
    return {name_of(each): each for each in lab.list(kind, namespace) if not is_deleted(each)}


def dump(workload, *others):
    """Return a List as kubectl prints it. Only the workload keeps its managedFields, which take much room."""
    for each in others:
        each["metadata"].pop("managedFields", None)
    return {"apiVersion": "v1", "kind": "List", "items": [workload, *others]}
