"""`dialect: native`: the checks that are made when a contract loads, and the tables that its SQL reads unpinned."""

from collections.abc import Collection, Iterator

from airflow_readiness_provider.contract.asset import STAND_IN, Asset
from airflow_readiness_provider.contract.gates import QualityGates
from airflow_readiness_provider.expressions.scripts import Script, temporary_tables
from airflow_readiness_provider.expressions.statements import Statement, is_one_query, statements_of
from airflow_readiness_provider.expressions.terms import STAGED
from airflow_readiness_provider.expressions.tokens import Engine, tokens_of, with_tolerances

PARAMETERS = ":partition, :start or :end, with no quotes"
MAX_NESTING = 200


def check_asset_sql(asset: Asset, engine: Engine, references: Collection[str], sql: str) -> None:
    """Raise ValueError for a mistake. `references` are the inputs that only gates may read, in lower case."""
    statements = _checked(sql, engine)
    for table in (each for statement in statements for each in statement.references):
        if table.verb == "read" and len(table.parts) == 1 and table.parts[0] in references:
            raise ValueError(f"it reads '{table}', which is for the gates alone. Remove 'reference' from that input.")
    if is_one_query(statements) or asset.store.address.table == STAND_IN:
        return
    if engine != "postgres":
        raise ValueError(
            "give one SELECT, which builds the partition. Only a store on PostgreSQL takes a script that writes; "
            "elsewhere, run that as a job of your own between StageOperator and PublishOperator."
        )
    Script(sql, [each.value for each in tokens_of(asset.store.address.table or "", engine) if each.is_name])


def check_gate_sql(gates: QualityGates, engine: Engine, sql: str) -> None:
    statements = _checked(sql, engine)
    with_tolerances(sql, engine, gates.tolerances)
    if not is_one_query(statements):
        raise ValueError("it must be one SELECT query, since a gate cannot write.")
    if not any(table.parts == (STAGED,) for table in statements[0].references):
        raise ValueError(
            f"it does not read '{STAGED}', so no staged row could fail it. Select the bad rows from there."
        )


def unpinned_tables(asset: Asset, gates: QualityGates, inputs: Collection[str]) -> Iterator[str]:
    """What native SQL names besides its inputs. A view or a function may read more."""
    engine = asset.native_engine
    if engine is None:
        return
    own = {*inputs, *map(str.lower, inputs)}
    texts = [(gate.sql, {STAGED}) for gate in gates.all if gate.sql]
    if asset.sql is not None:
        texts.insert(0, (asset.sql, temporary_tables(statements_of(asset.sql, engine))))
    for sql, also in texts:
        for statement in statements_of(sql, engine):
            yield from statement.files
            for table in statement.references:
                is_own = table.parts[:-1] in ((), ("pg_temp",)) and table.parts[-1] in own | also
                if table.verb == "read" and not is_own:
                    yield str(table)


def _checked(sql: str, engine: Engine) -> list[Statement]:
    depth = 0
    for token in tokens_of(sql, engine):
        depth += (token.key == "(") - (token.key == ")")
        if depth < 0 or (depth and token.key == ";"):
            break
        if depth > MAX_NESTING:
            raise ValueError(f"it nests deeper than the limit of {MAX_NESTING} brackets.")
    if depth:
        raise ValueError("its brackets do not match. Close each one that is opened.")
    statements = statements_of(sql, engine)
    if not statements:
        raise ValueError("it holds no statement. Give a SELECT.")
    return statements
