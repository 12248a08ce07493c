"""Builds one partition of one model in a scratch schema, cuts the table to that partition, and tests the result."""

import json
import logging
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import redacting
from airflow_readiness_provider.backends.postgres import PostgresSettings
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.dbt.command import FACT, Call, Dbt
from airflow_readiness_provider.dbt.hooks import STRAY_WRITE, guard_sql, hooks_to_skip
from airflow_readiness_provider.dbt.manifest import Model
from airflow_readiness_provider.dbt.overlay import make_overlay
from airflow_readiness_provider.dbt.scratch import new_schema_name, scratch_schema
from airflow_readiness_provider.dbt.settings import INPUT_PARTITIONS, DbtSettings, event_times
from airflow_readiness_provider.dbt.shadows import Pending
from airflow_readiness_provider.dbt.table import BuiltTable, Past
from airflow_readiness_provider.dbt.tested import among_other_partitions
from airflow_readiness_provider.dbt.verdicts import SOURCE, dbt_gate, gate_names, judge_test, with_cause
from airflow_readiness_provider.engine.scratch import scratch_folder
from airflow_readiness_provider.errors import ContractError, QueryError, SourceError
from airflow_readiness_provider.gates.results import GateResult, GateStatus
from airflow_readiness_provider.gates.sensitive import sensitive_columns
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing.publish import Shadow
from airflow_readiness_provider.quoting import literal
from airflow_readiness_provider.readiness.pins import Pins
from airflow_readiness_provider.schema.rows import Rows
from airflow_readiness_provider.sources.rows import RowSource, source_rows
from airflow_readiness_provider.sql.names import TableName

log = logging.getLogger("airflow.task.readiness")


class DbtBuild:
    """One try. `rows` does the work and fills `gates` and `notes`. The rows last until `close`."""

    def __init__(
        self, context: AssetContext, settings: DbtSettings, partition: Partition, pins: Pins | None, shadow: Shadow
    ) -> None:
        self.gates: list[GateResult] = []
        self.notes: list[str] = []
        self._context, self._shadow = context, shadow
        self._contract, self._asset, self._settings = context.contract, context.asset, settings
        self._partition, self._pins = partition, pins
        self._store = store = context.asset.store
        assert isinstance(store, PostgresSettings)
        connect = store.connector("postgres", "psycopg", "dbt's model needs a store on PostgreSQL.")
        self._database = Database(store.conn_id or "", connect, self._asset.partitioning.timezone)
        self._cleanup = ExitStack()
        self._skipped_hooks: list[str] = []
        self._is_stopped = False
        self._dbt: Dbt | None = None

    def rows(self) -> Rows:
        """The partition's rows, which dbt's tests have judged."""
        self._cleanup.enter_context(closing(self._database))
        model, table = self._prepare()
        with redacting(self._contract):
            if self._asset.partitioning.partitioned:
                self._build_partition(model, table)
            else:
                self._build_whole(model, table)
            self._test(model, table)
        if self._reads_itself(model):
            self._check_order(table)
        table.scratch.check_kept()
        # The name is filled in like a path, so its own braces are doubled.
        name = str(table.name).replace("{", "{{").replace("}", "}}")
        return source_rows(RowSource(table=name, conn_id=self._store.conn_id, whole=True), self._asset, self._partition)

    def close(self) -> None:
        self._cleanup.close()

    def _stop(self) -> None:
        self._is_stopped = True
        if self._dbt is not None:
            self._dbt.stop()
        self._database.cancel()

    def _call(self, command: str, *arguments: str, steps: Mapping[str, object] | None = None) -> Call:
        """`steps` are what our macros get from `readiness_step()`."""
        assert self._dbt is not None
        for_macros = json.dumps({"skipped_hooks": self._skipped_hooks, **(steps or {})})
        if not self._is_stopped:
            call = self._dbt.call(command, *arguments, env={"READINESS_STEPS": for_macros})
        if self._is_stopped:
            raise SourceError(f"The task was ended during `dbt {command}`. Run it again.")
        return call

    def _prepare(self) -> tuple[Model, BuiltTable]:
        """Parse the project, refuse what could reach production, and make the scratch schema."""
        settings, schema, production = self._settings, new_schema_name(), self._production()
        folder = self._cleanup.enter_context(scratch_folder(self._stop))
        options = settings.options(self._partition, self._asset.partitioning, self._pins)
        discreet = bool(sensitive_columns(self._contract)) or not self._contract.quality_gates.samples
        self._dbt = dbt = Dbt(settings.executable, folder, options, settings.env, discreet)
        guard = guard_sql(schema, settings.hooks, production)
        for_macros = {"file": f"{settings.model}.sql", "schema": schema, "fact": FACT, "guard": guard}
        make_overlay(Path(settings.project_dir).expanduser().resolve(), dbt.project, for_macros)
        parsed = self._call("parse")
        if parsed.code:
            raise ContractError(f"dbt cannot parse the project in {settings.project_dir}: {parsed.complaint}")
        model = Model.find(dbt.manifest(), settings.model, schema)
        usual = {fact["package"]: fact for fact in parsed.facts}[model.node["package_name"]]
        self._check_relation(model, usual["schema"], production)
        self._check_fallback(model)
        self._skipped_hooks = hooks_to_skip(model.node, settings.hooks, production)
        if self._skipped_hooks:
            log.info("%d hooks of the model are left out.", len(self._skipped_hooks))
        scratch = self._cleanup.enter_context(scratch_schema(self._database, schema, usual["role"]))
        name, production = TableName((schema,), production.name), replace(production, place=production.place[1:])
        return model, self._with_shadows(BuiltTable(scratch, name, production, self._asset, self._partition))

    def _with_shadows(self, table: BuiltTable) -> BuiltTable:
        """A shadow is built beside the other shadows, as they go live together."""
        replaces = self._shadow == "if_live" and self._context.log(self._partition).live()
        if not (replaces or self._shadow == "always") or not table.columns(table.production):
            return table
        pending = Pending.find(self._context, self._partition, everywhere=True)
        if pending.shadows:
            self._note(f"It was built and tested beside the shadows of {_keys(pending.shadows)}. Promote them with it.")
        return replace(table, shadowed=list(pending.shadows), shadow_rows=pending.shadow_rows(self._context))

    def _production(self) -> TableName:
        """The store's table, with its database and schema."""
        table = TableName.parse(self._store.address.table or "")
        found = f"select relnamespace from pg_class where oid = to_regclass({literal(str(table))})"
        schema = f"coalesce((select nspname from pg_namespace where oid = ({found})), current_schema(), '')"
        ((database, usual),) = self._database.execute(f"select current_database()::text, {schema}::text").rows
        return TableName((database, table.place[-1] if table.place else usual), table.name)

    def _check_relation(self, model: Model, schema: str, production: TableName) -> None:
        own = TableName.parse(model.node["relation_name"].replace(model.node["schema"], schema))
        if (own.place[-2:], own.name) != (production.place[-len(own.place) :], production.name):
            raise ContractError(
                f"ref('{model.node['name']}') reads {own.plain}, but the contract's store is {production.plain}. Set "
                "store.table to the model's relation, and choose the production target."
            )

    def _check_fallback(self, model: Model) -> None:
        """dbt reads its tables as they are. Only the model can take an earlier partition in place of a late one."""
        if self._pins is None or model.mentions(INPUT_PARTITIONS):
            return
        references = {each.name for each in self._contract.dependencies if each.reference}
        for pin in self._pins.inputs:
            if pin.shift and pin.input not in references:
                raise ContractError(
                    f"{pin.describe_loss()}, but the model would read the late rows. Select them by "
                    f"var('{INPUT_PARTITIONS}')['{pin.input}'], or choose another on_late."
                )

    def _build_whole(self, model: Model, table: BuiltTable) -> None:
        has_no_past = self._is_merged(model, table) and not table.start(with_past=True)
        self._run(model, table, steps={"has_no_past": has_no_past})

    def _build_partition(self, model: Model, table: BuiltTable) -> None:
        started: datetime = self._database.execute("select now()").rows[0][0]
        is_merged, reads_itself = self._is_merged(model, table), self._reads_itself(model)
        past = 0
        steps: dict[str, object] = {}
        if is_merged:
            past = table.start(with_past=reads_itself)
            steps = {"has_no_past": reads_itself and not past, **table.hold_live_rows(model.unique_key)}
        if model.is_microbatch:
            self._run_batches(model, table, steps)
        else:
            self._run(model, table, steps=steps)
        others = table.count_others() - past
        if past or others:
            if past:
                self._check_past(model, table, started, "copied")
            elif not model.is_microbatch:
                self._check_past(model, table, started, "added" if is_merged else "rebuilt")
            aside = table.set_partition_aside()
            if reads_itself and not model.is_microbatch:
                self._check_later(model, table)
            table.replace_with(aside)
        if others > 0 and not model.is_microbatch:
            self._note(f"dbt also built {others:,} rows of other partitions. They go live when those are run.")
        if model.is_incremental:
            self._check_replacement(model, table, started, is_merged)

    def _is_incremental(self, model: Model) -> bool:
        return model.is_incremental and not (self._settings.full_refresh or model.config.get("full_refresh"))

    def _is_merged(self, model: Model, table: BuiltTable) -> bool:
        """Whether plain dbt would add to production's table, and not make it anew."""
        return self._is_incremental(model) and bool(table.columns(table.production))

    def _reads_itself(self, model: Model) -> bool:
        return self._is_incremental(model) and model.mentions("this")

    def _run(self, model: Model, table: BuiltTable, *arguments: str, steps: Mapping[str, object] | None = None) -> None:
        call = self._call("run", f"--select={model.selector}", *arguments, steps=steps)
        result = (call.results or {}).get(model.node["unique_id"], {})
        if result.get("status") != "success":
            if STRAY_WRITE in call.complaint:
                raise ContractError(
                    f"A hook or a macro of the model {model.node['name']} wrote to production, which was undone: "
                    f"{call.complaint} Let it write to {{{{ this }}}}. hooks='run' allows any table but the store's."
                )
            raise QueryError(f"dbt did not build the model {model.node['name']}: {call.complaint}")
        table.scratch.check_kept()
        if result["relation_name"] != model.node["relation_name"] or not table.exists():
            raise ContractError(
                f"dbt built {result['relation_name']}, which the connection '{self._store.conn_id}' does not find as "
                f"{table.name.plain}. Point dbt's target and that connection at the same database."
            )

    def _run_batches(self, model: Model, table: BuiltTable, steps: Mapping[str, object]) -> None:
        """Build the batches that cover the partition under either reading of the event time."""
        (first, surely_from), (surely_until, last) = event_times(self._partition, self._asset.partitioning)
        bounds = {"start": first, "end": last}
        arguments = (f"--event-time-{name}={at:%Y-%m-%dT%H:%M:%S}" for name, at in bounds.items())
        self._run(model, table, *arguments, steps=steps)
        event_time = model.config["event_time"]
        if strays := table.count_strays(event_time, surely_from, surely_until):
            raise ContractError(
                f"{strays:,} rows have their {event_time} in {self._partition} and their "
                f"{self._asset.partition_column} in another partition, so no run would publish them. Set "
                "asset.partition_column to the model's event_time."
            )

    def _check_past(self, model: Model, table: BuiltTable, started: datetime, past: Past) -> None:
        if not table.columns(table.production):
            return
        expected = "no change to an earlier partition"
        try:
            changed = table.changed_past(started, past, lambda column: past == "added" and model.keeps(column))
        except QueryError:
            self._report("earlier_partitions", GateStatus.WARN, expected, "values that a column's new type cannot hold")
            return
        if not changed:
            return
        actual = f"new or changed rows in {_keys(changed)}, which go live only when those partitions are run"
        self._report("earlier_partitions", GateStatus.WARN, expected, actual)
        if past != "added" and not model.unique_key and (moved := table.count_moved_from(changed)):
            actual = (
                f"{moved:,} rows that have moved here and are still live in {_keys(changed)} (run those again first)"
            )
            self._report("moved_rows", GateStatus.BLOCK, "each row in one partition", actual)

    def _check_later(self, model: Model, table: BuiltTable) -> None:
        """Rows that the model built ahead are cut off. Run it as the next partition will, to see that they return."""
        ahead = table.count_later()
        if not ahead:
            return
        table.delete_later()
        self._run(model, table)
        if (lost := ahead - table.count_later()) > 0:
            actual = (
                f"{lost:,} rows of later partitions that it would pass over once {self._partition} is live (filter on "
                f"{self._asset.partition_column}, or pass full_refresh=True)"
            )
            self._report("later_partitions", GateStatus.BLOCK, "the model to select the later rows again", actual)

    def _check_replacement(self, model: Model, table: BuiltTable, started: datetime, is_merged: bool) -> None:
        """dbt would add to the table and replace by key, where a publish replaces one partition."""
        key, live, built = model.unique_key, table.count_live(), table.count()
        if key and (doubled := table.count_live_elsewhere(key)):
            actual = (
                f"{doubled:,} rows whose key is live in another partition (run that partition again first, with "
                "full_refresh=True if the model selects no other partition's rows)"
            )
            self._report("unique_key", GateStatus.BLOCK, "each unique_key in one partition", actual)
        elif key and live and model.has_predicates and (doubled := table.count_doubled(key)):
            actual = f"{doubled:,} live keys that incremental_predicates hide from the merge (pass full_refresh=True)"
            self._report("unique_key", GateStatus.BLOCK, "each unique_key once", actual)
        if lost := table.count_lost(started):
            actual = (
                f"{lost:,} live rows that dbt would keep and did not build again (give each row a unique_key to keep "
                "them, or pass full_refresh=True to replace them)"
            )
            self._report("lost_rows", GateStatus.BLOCK, "every live row", actual)
        elif built < live:
            self._report("fewer_rows", GateStatus.WARN, f"at least the {live:,} rows that are live", f"{built:,} rows")
        elif is_merged and live and table.is_as_live():
            self._note("dbt changed no row. If is_incremental() passes over this partition, pass full_refresh=True.")

    def _check_order(self, table: BuiltTable) -> None:
        """A model that reads its own past is right only if the versions that it read are those that go live."""
        is_backfill, own = self._shadow != "never", self._partition
        pending = Pending.find(self._context, own, everywhere=is_backfill)
        if unread := [each for each in pending.shadows if each < own and each not in table.shadowed]:
            actual = f"that it did not read the shadows of {_keys(unread)} (promote them, then run {own} again)"
            status = GateStatus.BLOCK if is_backfill else GateStatus.WARN
            self._report("earlier_shadows", status, "a build on the latest earlier rows", actual)
        if not is_backfill:
            return
        ahead = [each for each in pending.shadows if own < each]
        if others := {*ahead, *pending.unfinished}:
            actual = f"that {_keys(others)} and {own} were not built in order (run the later ones again, one at a time)"
            self._report("build_order", GateStatus.WARN, "each partition to be built after the one before it", actual)

    def _note(self, note: str) -> None:
        log.info("%s", note)
        self.notes.append(note)

    def _report(self, name: str, status: GateStatus, expected: str, actual: str) -> None:
        self.gates.append(dbt_gate(f"{SOURCE}.{name}", status, expected, actual))

    def _test(self, model: Model, table: BuiltTable) -> None:
        others = sorted({each["name"] for each in model.others_tests} - {each["name"] for each in model.tests})
        if others:
            self._note(f"These dbt tests were left out, as they judge or read another model: {', '.join(others)}.")
        if not model.tests:
            self._note(f"The model {model.node['name']} has no dbt tests.")
            return
        selection = [f"--select={model.selector}", "--indirect-selection=eager", *(f"--exclude={n}" for n in others)]
        # dbt would not select a test that reads the model only through an ephemeral one.
        singular = (each for each in model.tests if each["resource_type"] == "test" and not each.get("test_metadata"))
        selection += [f"--select={each['name']},test_type:singular" for each in singular]
        taken = [gate.name for gate in self._contract.quality_gates.all if (gate.source or "").lower() != SOURCE]
        rows = table.count()
        with among_other_partitions(table) as tested:
            call = self._call("test", *selection, "--no-fail-fast")
            if call.results is None:
                raise QueryError(f"dbt did not run the tests of the model {model.node['name']}: {call.complaint}")
            for name, test in zip(gate_names(model.tests, taken), model.tests, strict=True):
                result = call.results.get(test["unique_id"])
                gate = judge_test(name, test, result, rows, table.name, table.production)
                if tested and result and gate.status is GateStatus.BLOCK and test["resource_type"] == "test":
                    gate = with_cause(gate, tested.cause_of_failure(test, result["compiled_code"]))
                self.gates.append(gate)


def _keys(partitions: Iterable[Partition]) -> str:
    return format_keys([each.key for each in sorted(partitions)])
