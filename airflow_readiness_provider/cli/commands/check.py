"""`validate` and `check`."""

from airflow_readiness_provider.cli.options import AsJson, ContractPath, Keys
from airflow_readiness_provider.cli.output import Output
from airflow_readiness_provider.cli.shell import Exit, command, for_each, open_partitions
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.reports import InputReport, in_full


@command
def validate_command(contract: ContractPath, as_json: AsJson = False) -> None:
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


@command
def check_command(contract: ContractPath, keys: Keys = None, as_json: AsJson = False) -> Exit:
    """Say whether a partition's inputs are proven complete, and why not."""
    context, partitions = open_partitions(contract, keys)
    output = Output(as_json, "Partition", "Input", "Verdict", "Ready", "Why")

    def one(partition: Partition) -> Exit:
        report = context.check_inputs(partition)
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
    if len(lines) > 5:
        lines[5:] = [f"and {len(lines) - 5} more; --json lists all"]
    return "\n".join(lines)
