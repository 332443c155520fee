"""Decides what this installation may do with a retained PV, from who wrote the PV's note.

The note is the annotation that Fleetkeeper writes when it sets a PV to Retain. Several installations may see
one cluster, and none may undo another's Retain.

| Who wrote the note                    | Update it | A scope adopts it | Undo Retain | Purge unattended |
|---------------------------------------|-----------|-------------------|-------------|------------------|
| This installation                     | yes       |                   | yes         | yes              |
| A release that did not name itself    | yes       | yes               | yes         | no               |
| The command line's protection         | yes       | yes               | no          | no               |
| Another server                        | no        | no                | no          | no               |
| A backup tool, which copied the PV    | no        | no                | no          | no               |

A PV that a backup tool copied is never destroyed, even with a person's approval.
"""

from reconciler.model.policy import COMMAND_LINE, Policy
from reconciler.model.storage import BY_PROTECTION, Volume


def may_rewrite(policy: Policy, volume: Volume) -> bool:
    """Return whether this installation may write the PV's note without a plan. True if it has no note."""
    note = volume.retention
    return note is None or (not note.copied and note.installation in ("", COMMAND_LINE, policy.installation))


def foreign_note(policy: Policy, volume: Volume) -> str:
    """Return a clause that says why this installation may not undo the PV's Retain, or an empty string."""
    note = volume.retention
    if note is None:
        return ""
    if note.copied:
        return "it is a copy of another PV, and its disk may be in use in another cluster"
    if not may_rewrite(policy, volume):
        return f"the Fleetkeeper installation {note.installation} retains it"
    if note.plan != BY_PROTECTION:
        return ""
    if policy.installation == COMMAND_LINE:
        return "" if policy.protect else "it is protected, by scopes that this command was not given"
    return "it was protected from the command line" if note.installation == COMMAND_LINE else ""
