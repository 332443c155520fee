"""`fleetkeeper scan`, which prints the findings of a cluster or a dump. It needs no database."""

import gc
import importlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from fleet.cli import options, source
from fleet.cli.scan_report import Result, print_results, results_as_json
from fleet.cli.terminal import BAD_INPUT, fail, print_json, progress
from reconciler.model import kinds
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.sources.errors import ClusterError
from reconciler.sources.extent import Extent

FINDINGS = 1
UNREAD = 3
CONTEXTS_AT_ONCE = 4


def scan(
    files: options.Files = None,
    at: options.At = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    all_contexts: Annotated[
        bool,
        typer.Option("--all-contexts", help="Every context of the kubeconfig.", rich_help_panel="Source"),
    ] = False,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", metavar="NAME", help="Only this namespace's findings.")
    ] = "",
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", hidden=True)] = False,
    policy_file: options.PolicyFile = None,
    output: options.Output = options.Format.TABLE,
    fail_on_findings: Annotated[
        bool, typer.Option("--fail-on-findings", help="Exit 1 if there is a finding.")
    ] = False,
    fail_on_unread: Annotated[
        bool, typer.Option("--fail-on-unread", help="Exit 3 if a kind could not be read.")
    ] = False,
) -> None:
    """Find leftovers and blockers in a cluster or a kubectl dump. Changes nothing."""
    now = source.moment(at, files, live_options=bool(kubeconfig or context or all_contexts))
    if context and all_contexts:
        fail("Give either --context or --all-contexts, not both.")
    namespace = "" if all_namespaces else namespace
    source.check_namespace(namespace)
    policy = source.load_policy(policy_file)

    if files:
        results = [_judge("", source.read_files(files), policy, now, namespace)]
    elif all_contexts:
        results = _scan_all(kubeconfig, policy, namespace)
    else:
        with progress() as show:
            results = [_scan_live(kubeconfig, context, policy, namespace, show, interactive=True)]
        if results[0].error:
            fail(results[0].error)

    if output is options.Format.JSON:
        print_json(results_as_json(results, several=all_contexts))
    else:
        print_results(results, several=all_contexts, wide=output is options.Format.WIDE)

    if any(result.error for result in results):
        raise typer.Exit(BAD_INPUT)
    if fail_on_findings and any(result.findings for result in results):
        raise typer.Exit(FINDINGS)
    if fail_on_unread and any(result.unread for result in results):
        raise typer.Exit(UNREAD)


def _scan_all(kubeconfig: Path | None, policy: Policy, namespace: str) -> list[Result]:
    names = source.every_context(kubeconfig)
    # The traceback of an error can keep a whole cluster in memory until it is collected.
    gc.enable()
    with progress() as show, ThreadPoolExecutor(CONTEXTS_AT_ONCE) as pool:
        show(f"Connecting to {len(names)} contexts")
        return list(pool.map(lambda name: _scan_live(kubeconfig, name, policy, namespace, show), names))


def _scan_live(
    kubeconfig: Path | None,
    context: str | None,
    policy: Policy,
    namespace: str,
    show: source.Show,
    interactive: bool = False,
) -> Result:
    now = datetime.now(UTC)
    try:
        with source.connect(kubeconfig, context, interactive=interactive) as connection:
            # A PVC may be being cloned from another namespace, so read the others too if the credentials
            # allow it.
            extent = Extent(namespace, local=[kinds.POD])
            snapshot = source.read_live(connection, policy, show, extent, beside_pods=_load_rules)
            if namespace and snapshot.gaps([kinds.CLAIM]):
                snapshot = source.read_live(connection, policy, show, Extent(namespace))
    except ClusterError as error:
        return Result(context or "", now, error=str(error))
    return _judge(connection.context, snapshot, policy, snapshot.cluster_time(now), namespace)


def _load_rules() -> None:
    importlib.import_module("reconciler.planner.scan")


def _judge(context: str, snapshot: Snapshot, policy: Policy, now: datetime, namespace: str) -> Result:
    from reconciler.planner.scan import RULES
    from reconciler.planner.scan import scan as run_rules

    source.leave_to_exit(snapshot)
    report = run_rules(snapshot, policy, now)
    left_out = [each for each in report.left_out if namespace in ("", each.namespace)]
    return Result(
        context,
        now,
        namespace=namespace,
        objects=sum(namespace in ("", item.metadata.namespace) for item in snapshot.objects),
        findings=tuple(finding for finding in report.findings if namespace in ("", finding.namespace)),
        unread=report.unread,
        undecided=tuple(name for name in report.undecided if snapshot.gaps(RULES[name].reads, namespace)),
        from_file=snapshot.coverage.from_file,
        assumed_empty=snapshot.coverage.assumed_empty,
        skipped=snapshot.coverage.skipped,
        too_young=sum(not each.undated for each in left_out),
        undated=sum(each.undated for each in left_out),
    )
