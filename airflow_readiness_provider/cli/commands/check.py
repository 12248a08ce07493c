"""`validate` and `check`."""

from airflow_readiness_provider.cli.output import Output
from airflow_readiness_provider.cli.shell import (
    AsJson,
    ContractPath,
    Exit,
    Keys,
    command,
    for_each,
    open_partitions,
)
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.check import InputRequirements, check
from airflow_readiness_provider.readiness.reports import InputReport, in_full


@command
def validate_command(contract: ContractPath, as_json: AsJson = False) -> Exit:
    """Load a contract and report each mistake with its line. Nothing is opened."""

    loaded = Contract.load(contract)
    inputs, gates = len(loaded.dependencies), len(loaded.quality_gates.all)
    record = {
        "asset_id": loaded.asset.id,
        "valid": True,
        "inputs": inputs,
        "gates": gates,
        "rule_version": loaded.rule_version,
    }
    with Output(as_json, "Asset", "Contract", "Inputs", "Gates", "Rule version") as output:
        output.add(record, (loaded.asset.id, "valid", inputs, gates, loaded.rule_version))
    return Exit.OK


@command
def check_command(contract: ContractPath, keys: Keys = None, as_json: AsJson = False) -> Exit:
    """Say whether a partition's inputs are proven complete, and why not."""

    context, partitions = open_partitions(contract, keys)
    output = Output(as_json, "Partition", "Input", "Verdict", "Ready", "Why")

    def one(partition: Partition) -> Exit:
        report = check(InputRequirements.of(context.contract), partition, context.adapters, context.now())
        rows = [
            (partition, i.name, i.verdict, f"{len(i.snapshots)} of {len(i.findings)}", _why(i)) for i in report.inputs
        ]
        output.add(report.to_json(), *rows or [(partition, "", report.verdict, "", "the contract has no inputs")])
        return {"PASS": Exit.OK, "BLOCK": Exit.HELD, "UNKNOWN": Exit.UNKNOWN}[report.verdict]

    return for_each(partitions, output, one, verdict="UNKNOWN", inputs=[])


def _why(report: InputReport) -> str:

    lines = [f"{each.key}: {reason.code}: {in_full(reason)}" for each in report.pending for reason in each.reasons]
    if not lines:
        rows = f"{sum(each.rows or 0 for each in report.snapshots):,} rows" if report.window.dependency.has_rows else ""
        return rows + (", count unverified" if rows and not all(each.verified for each in report.snapshots) else "")
    return "\n".join(lines[:5] + [f"and {len(lines) - 5} more; --json lists all"] * (len(lines) > 5))
