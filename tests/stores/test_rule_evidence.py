"""Nothing passes on a check that did not run, or on files that their producer has not committed."""

import asyncio
import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count, islice

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import Reported, publish
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.triggers.probes import Probes
from tests.support import producers
from tests.support.backends import on_every_store
from tests.support.producers import COMMITTED, PROTOCOLS, Job, Tree
from tests.support.project import DAY, set_time
from tests.support.waiting import needs_of, outcome, report_on


@dataclass
class History:
    """`committed` are the ids of DAY's last commit. It is `settled` if the last job wrote DAY and ran to its end."""

    protocol: object
    tree: Tree
    committed: list | None = None
    settled: bool = False

    @classmethod
    def draw(cls, protocol, seed):
        chance, ids = random.Random(f"{protocol.__name__} {seed}"), count(1)
        history = cls(protocol, Tree(moves_keep_time=chance.random() < 0.5))
        for key in (DAY, *chance.choices((DAY, "2025-09-14"), k=chance.randint(0, 3))):
            job = Job(history.tree, key, list(islice(ids, chance.randint(2, 3))))
            dies_at = chance.randint(0, 9) if chance.random() < 0.6 else None
            history.settled = key == DAY and dies_at is None
            for step in islice(protocol(job), dies_at):
                if step == COMMITTED and key == DAY:
                    history.committed = job.ids
        return history

    def on_disk(self, project, folder):
        for path, (content, tick) in self.tree.items():
            written = project.write(f"{folder}/{path}", content)
            set_time(written, datetime(2025, 9, 14, tzinfo=UTC) + timedelta(seconds=tick))
        return self._input(f"{project.root}/{folder}")

    def on_s3(self, lake, folder):
        for path, (content, _) in sorted(self.tree.items(), key=lambda each: each[1][1]):
            lake.put(f"{folder}/{path}", content)
        return self._input(f"s3://{lake.bucket}/{folder}") | {"conn_id": "lake"}

    def _input(self, root):
        proof = {"manifest": "_manifest.json"} if self.protocol is producers.with_manifest else {"marker": "_SUCCESS"}
        return {"name": "events", "path": f"{root}/dt={{partition}}", **proof}


def judged(history, dependency, wiring):
    """The verdict and its reasons, once it is shown to be sound."""
    try:
        report = report_on(dependency, wiring=wiring)
    except InputError:
        assert history.protocol is producers.delta
        return "refused"
    assert report.ready or not history.settled, report.describe()
    if report.ready:
        (found,) = report.inputs
        rows = wiring.source(found.window.dependency).rows(list(zip(found.window.wanted, found.snapshots, strict=True)))
        tables = [pq.ParquetFile(file.path, filesystem=rows.filesystem).read() for file in rows.files]
        exact = sorted(pa.concat_tables(tables)["id"].to_pylist()) == history.committed
        # Only this protocol can leave no trace of a dead job, and then the pin must say what it does not prove.
        assert exact or (history.protocol is producers.hadoop_from_root and found.snapshots[0].weakness), history
    return outcome(report)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_folder_passes_only_with_exactly_its_committed_rows(project, protocol):
    verdicts = set()
    for seed in range(120):
        history = History.draw(protocol, seed)
        verdicts.add(judged(history, history.on_disk(project, str(seed)), Wiring()).split()[0])
    assert verdicts >= {"BLOCK", "refused" if protocol is producers.delta else "PASS"}


def test_on_s3_too_and_the_triggerer_agrees_with_the_worker(lake):
    async def probed(dependency):
        needs = needs_of(dependency)
        partition = needs.partitioning.parse(DAY)
        (window,) = needs.windows(partition)
        try:
            evidence = await probes.inspect(window.dependency, window.wanted, 0)
        except InputError:
            return "refused"
        (finding,) = needs.report(partition, window, evidence, datetime.now(UTC)).findings
        return " ".join([finding.verdict, *(each.code for each in finding.reasons)])

    async def compare():
        try:
            for protocol in PROTOCOLS:
                for seed in range(8):
                    history = History.draw(protocol, seed)
                    dependency = history.on_s3(lake, f"{protocol.__name__}/{seed}")
                    assert await probed(dependency) == judged(history, dependency, wiring), history
        finally:
            await probes.close(patiently=True)

    probes, wiring = Probes(), Wiring()
    asyncio.run(compare())


def draw_result(chance, name):
    """A gate's source, a result for it, and whether the check ran on rows and passed."""
    source = chance.choice(("dbt", "deequ", "ours", "python"))
    passed = chance.choice((True, True, False, None))
    if source == "dbt":
        command = chance.choice(("test", "build", "build", "compile", "generate", "show"))
        empty = command == "build" and chance.random() < 0.3
        states = {True: ["pass"], False: ["fail", "warn"], None: ["error", "skipped"]}[passed]
        state = chance.choice(states) if command in ("test", "build") else "success"
        results = [{"unique_id": f"test.shop.{name}.0123456789", "status": state}]
        return source, {"args": {"which": command, "empty": empty}, "results": results}, state == "pass" and not empty
    if source == "deequ":
        state = {True: "Success", False: "Failure", None: "Skipped"}[passed]
        return source, {"check": name, "constraint": f"Size({name})", "constraint_status": state}, passed
    compared, key = chance.choice((None, 0, 5, 5)), chance.choice((None, DAY, DAY, "2025-09-12"))
    result = Reported(source=source, name=name, passed=passed, compared=compared, partition=key)
    proven = passed and compared != 0 and key in (None, DAY)
    if source == "ours":
        return source, result.model_dump(), proven
    raises = chance.random() < 0.4

    def run(staged):
        yield result
        if raises:
            raise TimeoutError

    return source, run, proven and not raises


@on_every_store
def test_on_every_store_the_committed_rows_go_live_and_only_on_checks_that_ran(project, stored_asset):
    histories = (History.draw(producers.databricks, seed) for seed in count())
    history = next(each for each in histories if each.settled and each.committed[0] > 3)
    chance = random.Random(11)
    drawn = {f"t{index}": draw_result(chance, f"t{index}") for index in range(150)}
    results = [result for _, result, _ in drawn.values()]
    gates = [{"name": name, "source": source} for name, (source, _, _) in drawn.items()]
    proven = {name for name, (_, _, ran) in drawn.items() if ran}
    inputs = [history.on_disk(project, "events")]

    asset = stored_asset(*gates, dependencies=inputs)
    blocked = publish(asset.contract, DAY, results=results)
    assert {each.name for each in blocked.checks if not each.blocks} == proven
    assert (blocked.status, asset.ids()) == ("blocked", [])

    asset = stored_asset(*(each for each in gates if each["name"] in proven), dependencies=inputs)
    published = publish(asset.contract, DAY, results=results)
    assert (published.status, asset.ids()) == ("published", history.committed)
    assert {each.name for each in published.checks if each.status == "PASS"} == proven
    assert any(each.warns for each in published.checks)
