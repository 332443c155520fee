"""Whose note a PV bears, and so who may rewrite it, lift its Retain, or purge it unattended.

| The note                            | Kept up to date | Taken over by a scope | Lifted, purged unattended |
|-------------------------------------|-----------------|-----------------------|---------------------------|
| Ours                                | yes             |                       | yes                       |
| Of a release that named no writer   | yes             | yes                   | lifted only               |
| Of the command line's protection    | yes             | yes                   | no                        |
| Of another server                   | no              | no                    | no                        |
| Copied with its PV by a backup tool | no              | no                    | no, and never destroyed   |
"""

from reconciler.model.policy import COMMAND_LINE, Policy
from reconciler.model.storage import BY_PROTECTION, Volume


def may_rewrite(policy: Policy, volume: Volume) -> bool:
    """Return whether this installation may write the PV's note without a plan. It may write a first one."""
    note = volume.retention
    return note is None or (not note.copied and note.installation in ("", COMMAND_LINE, policy.installation))


def foreign_note(policy: Policy, volume: Volume) -> str:
    """Return why the PV's Retain is not this installation's to lift, as a clause, or an empty string."""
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
