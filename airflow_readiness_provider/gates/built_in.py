"""The gates that every asset has without asking, and the schema contract of `asset.columns`."""

from collections.abc import Mapping

from sqlglot import exp

from airflow_readiness_provider.contract.asset import Asset, AssetRef
from airflow_readiness_provider.gates.results import GateResult, GateStatus
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.types import fits, same_type

NOT_EMPTY = GateResult(
    name="asset.not_empty",
    dimension="completeness",
    status=GateStatus.BLOCK,
    expected="at least one row, unless every partitioned input is proven empty or asset.allow_empty is set",
    actual="0 rows",
    value=0,
    compared=0,
    action="block_publish",
)


def added_key_type(asset: AssetRef) -> str:
    """The type of the partition column when the rows lack it: a date for days and weeks, and else text."""
    return "DATE" if asset.partitioning.grain in ("day", "week") else "VARCHAR"


def added_partition_value(asset: AssetRef, partition: Partition) -> exp.Expr:
    """What the partition column holds when the rows lack it: the key, in that type."""
    kind = "date" if added_key_type(asset) == "DATE" else "text"
    return exp.cast(exp.Literal.string(partition.key), kind)


def check_schema(asset: Asset, columns: Mapping[str, str], rows: int) -> GateResult:
    """Check the columns. One that is missing, or may not fit its declared type, blocks. Any other change warns."""
    found = {name.lower(): kind for name, kind in columns.items()}
    breaking: list[str] = []
    compatible: list[str] = []
    for name, column in asset.columns.items():
        kind = found.get(name.lower())
        if kind is None:
            breaking.append(f"{name} is missing")
        elif not same_type(kind, column.type):
            (compatible if fits(kind, column.type) else breaking).append(f"{name} is {kind}, not {column.type}")
    declared = {name.lower() for name in (*asset.columns, asset.partition_column)}
    compatible += [f"{name} was added" for name in columns if name.lower() not in declared]
    return GateResult(
        name="asset.columns",
        dimension="validity",
        status=GateStatus.BLOCK if breaking else GateStatus.WARN if compatible else GateStatus.PASS,
        expected=f"the {len(asset.columns)} declared columns",
        actual="; ".join(breaking + compatible) or "as declared",
        value=len(breaking) + len(compatible),
        compared=rows,
        action="block_publish" if breaking else "publish_with_warning" if compatible else "none",
        owner=asset.owner,
    )
