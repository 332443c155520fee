"""Finds the finding, PV or plan that a person means by a name. If several match, it asks which."""

from collections.abc import Callable, Sequence

from fleet.cli import naming
from fleet.cli.naming import Named
from fleet.cli.remote.api import Row, Server
from fleet.cli.terminal import fail, note
from reconciler.model.phrases import count


def finding(server: Server, named: Named, cluster: str, rule: str) -> Row:
    rows = server.rows("findings/", cluster=cluster, namespace=named.namespace, rule=rule, q=named.name)
    rows = [row for row in rows if named.matches(row["object"])]
    if not rows:
        warn_of_unread(server, cluster)
        fail(f"There is no open finding about {named}. `fleetkeeper findings` lists them.")
    if len({(row["cluster"], row["object"]["uid"]) for row in rows}) == 1:
        rows = [row for row in rows if row["remedies"] or row["overridable"]] or rows[:1]
    return _only(rows, f"{named} has several findings", lambda row: f"{_place(row)} --rule {row['rule']}")


def fixable(server: Server, cluster: str, namespace: str, rule: str) -> list[Row]:
    """Return the rule's open findings that offer a remedy and have been confirmed. Exit if there are none."""
    warn_of_unread(server, cluster)
    rows = server.rows("findings/", cluster=cluster, namespace=namespace, rule=rule)
    ready = [row for row in rows if row["remedies"] and not row["waits_for"]]
    if not ready:
        fail(f"No open finding of {rule} can be fixed now. `fleetkeeper findings -o wide` says why.")
    if len(ready) < len(rows):
        note(f"Left out, with no remedy or not confirmed yet: {count(len(rows) - len(ready), 'finding')}.")
    return ready


def quarantined(server: Server, named: Named, cluster: str) -> Row:
    """Return a PV in quarantine, named by itself or by its former PVC."""
    if not named.is_kind("PersistentVolumeClaim") and not named.is_kind("PersistentVolume"):
        fail(f"Only PVs are in quarantine. Name one as pv/NAME, or by its former PVC as pvc/{named.name}.")
    if not (rows := _in_quarantine(server, named, cluster)):
        warn_of_unread(server, cluster)
        fail(
            f"The last read shows no {named} in quarantine. `fleetkeeper quarantine --cluster NAME` lists it."
        )
    return _only(rows, f"{named} fits several PVs", lambda row: f"pv/{row['volume']} {_place(row)}")


def plan(server: Server, text: str, cluster: str, namespace: str, states: Sequence[str]) -> Row:
    """Return a whole plan, given its number, or its object if it is in one of these states."""
    number = text.removeprefix("plan/")
    if not (number.isascii() and number.isdigit()):
        named = naming.parse(text, namespace)
        volumes = {row["object"]["uid"] for row in _in_quarantine(server, named, cluster)}
        rows = [
            row
            for state in states
            for row in server.rows("plans/", cluster=cluster, namespace=named.namespace, state=state)
            if named.matches(row["object"]) or row["object"]["uid"] in volumes
        ]
        if not rows:
            fail(f"No plan about {named} is {' or '.join(states)}. `fleetkeeper plans` lists them.")
        choice = _only(rows, f"{named} has several plans", lambda row: f"{row['id']} ({row['summary']})")
        number = choice["id"]
    found: Row = server.get(f"plans/{int(number)}/")
    if cluster not in ("", found["cluster"]) or namespace not in ("", found["namespace"]):
        fail(f"Plan {number} is not in the cluster or namespace that you gave. It has {_place(found)}.")
    return found


def warn_of_unread(server: Server, cluster: str, labels: str = "") -> bool:
    """Warn of clusters without a recent, full read, and return whether there are any.

    A list may be missing those clusters' rows.
    """
    rows = [server.cluster(cluster)] if cluster else server.rows("clusters/", unread="true", label=labels)
    rows = [row for row in rows if row["health"] not in ("ok", "uploaded")]
    for row in rows:
        problem = next(iter(row["problems"]), "It has not been read yet.")
        note(f"Warning: what is known of cluster {row['name']} may be incomplete. {problem}")
    return bool(rows)


def _in_quarantine(server: Server, named: Named, cluster: str) -> list[Row]:
    rows = server.rows("quarantine/", cluster=cluster, namespace=named.namespace, q=named.name)
    by_claim = named.is_kind("PersistentVolumeClaim")
    return [
        row for row in rows if named.matches(row["object"]) or (by_claim and row["claim_name"] == named.name)
    ]


def _only(rows: Sequence[Row], problem: str, choice: Callable[[Row], str]) -> Row:
    if len(rows) > 1:
        fail(f"{problem}. Say which: {'; '.join(map(choice, rows[:20]))}")
    return rows[0]


def _place(row: Row) -> str:
    return f"--cluster {row['cluster']}" + (f" -n {row['namespace']}" if row["namespace"] else "")
