"""`rules`, `replay` and `incident`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow_readiness_provider.cli.output import Output, stdout
from airflow_readiness_provider.cli.shell import (
    AsJson,
    ContractPath,
    Exit,
    Keys,
    command,
    for_each,
    open_partitions,
)

if TYPE_CHECKING:
    from airflow_readiness_provider.model.partitions import Partition


@command
def rules(contract: ContractPath, as_json: AsJson = False) -> Exit:
    """List the rule versions that have judged this asset, and what each changed."""
    from airflow_readiness_provider.api import open_asset
    from airflow_readiness_provider.workflows.rules import rule_history

    with Output(as_json, "Version", "First used (UTC)", "Approver", "Reason", "Changes") as output:
        for each in rule_history(open_asset(contract)):
            why = (each.revision.approver, each.revision.reason, "\n".join(each.changes))
            output.add(each.model_dump(mode="json"), (each.version, f"{each.first_used:%Y-%m-%d %H:%M}", *why))
    return Exit.OK


@command
def replay(contract: ContractPath, keys: Keys = None, as_json: AsJson = False) -> Exit:
    """Run the contract's gates over stored versions, of all partitions unless some are named. Nothing is published."""
    from airflow_readiness_provider.workflows.replay import replay

    context, partitions = open_partitions(contract, keys, default="recorded")
    output = Output(as_json, "Partition", "Version", "Role", "Was", "Would be", "Gates")
    flips: list[bool] = []

    def one(partition: Partition) -> Exit:
        versions = list(replay(context, partition))
        flips.extend(each.flipped for each in versions)
        rows = []
        for each in versions:
            lines = [f"{c.name}: {c.before or 'absent'} -> {c.after or 'absent'}" for c in each.changes]
            if lines := lines + [f"{name}: not replayed" for name in each.not_replayed]:
                rows.append((partition, each.version, each.role, each.before, each.after, "\n".join(lines)))
        flipped, listed = any(each.flipped for each in versions), [each.model_dump(mode="json") for each in versions]
        output.add({"partition": partition.key, "flipped": flipped, "versions": listed}, *rows)
        if partition == partitions[-1]:
            output.note(f"{sum(flips):,} of {len(flips):,} stored versions would get another outcome.")
        return Exit.OK

    return for_each(partitions, output, one)


@command
def incident(contract: ContractPath, keys: Keys = None, as_json: AsJson = False) -> Exit:
    """Print a report on a partition, in Markdown or JSON. Assets downstream are looked for beside the contract."""
    from airflow_readiness_provider.cli.markdown import incident_markdown
    from airflow_readiness_provider.workflows.catalog import Catalog
    from airflow_readiness_provider.workflows.incident import incident

    context, partitions = open_partitions(contract, keys)
    output, catalog = Output(as_json), Catalog.load(contract.absolute().parent)

    def one(partition: Partition) -> Exit:
        report = incident(context, partition, catalog)
        output.add(report.model_dump(mode="json"))
        if not as_json:
            print(incident_markdown(report), end="\n\n", file=stdout())
        return Exit.OK

    return for_each(partitions, output, one)
