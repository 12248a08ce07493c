from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_readiness_provider import Partitioning
from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.readiness.evidence import Absent, Data, DataFile, Evidence, Fault, Manifest, Marker
from airflow_readiness_provider.readiness.verdicts import Verdict, judge

DAY = "2025-09-13"
WANTED = InputPartition(Partitioning(grain="day").parse(DAY), "/in", (DAY,))
TEN = datetime(2025, 9, 14, 10, tzinfo=UTC)
GOOD = Manifest(DAY, "COMPLETE", "v1", 80, written=TEN)
READ = Data(80, versions=("v1",))
TIMED_OUT = Fault("timed out")


def file(modified):
    return (DataFile("part-0", 1, modified, "t"),)


@pytest.mark.parametrize(
    ("signal", "data", "verdict", "codes"),
    [
        (GOOD, READ, "PASS", []),
        (replace(GOOD, partition="2025-09-12"), READ, "BLOCK", ["wrong_partition"]),
        (replace(GOOD, state="LOADING"), READ, "BLOCK", ["incomplete"]),
        (GOOD, Data(50, file(datetime.now(UTC) - timedelta(minutes=1))), "BLOCK", ["row_mismatch"]),
        (replace(GOOD, version="v2"), READ, "BLOCK", ["version_mismatch"]),
        (Absent("the manifest"), Data(None), "BLOCK", ["missing"]),
        (TIMED_OUT, READ, "UNKNOWN", ["manifest_unreadable"]),
        (GOOD, TIMED_OUT, "UNKNOWN", ["data_unreadable"]),
        (replace(GOOD, rows=None), Data(0), "UNKNOWN", ["no_expected_rows"]),
        (replace(GOOD, version=None), READ, "UNKNOWN", ["no_version"]),
        (replace(GOOD, rows=0), Data(0), "PASS", []),
        (
            Manifest("2025-09-12", "LOADING", "v1", 80),
            TIMED_OUT,
            "BLOCK",
            ["wrong_partition", "incomplete", "data_unreadable"],
        ),
        (Marker("_SUCCESS", TEN), Data(80, file(TEN)), "PASS", []),
        (Marker("_SUCCESS", TEN), Data(80, file(TEN + timedelta(minutes=2))), "BLOCK", ["stale_marker"]),
        (Marker("_SUCCESS", TEN), Data(0, ()), "UNKNOWN", ["unproven_empty"]),
    ],
)
def test_evidence_gives_a_verdict_with_every_reason(signal, data, verdict, codes):
    finding = judge("orders", WANTED, Evidence(signal, data, "f"))
    assert (finding.verdict, [reason.code for reason in finding.reasons]) == (verdict, codes)


def test_freshness_compares_the_time_of_publishing():
    assert judge("x", WANTED, Evidence(GOOD, READ, "f"), not_before=TEN).verdict == "PASS"
    (reason,) = judge("x", WANTED, Evidence(GOOD, READ, "f"), not_before=TEN + timedelta(seconds=1)).reasons
    assert reason.code == "too_old"


def either(*values):
    return st.sampled_from(values)


manifests = st.builds(
    Manifest,
    either(DAY, "2025-09-12", None),
    either("COMPLETE", "LOADING", None),
    either("v1", "v2", None),
    either(0, 80, None),
)
claims = manifests | either(Marker("m", TEN), Absent("m"), TIMED_OUT)
inspections = st.builds(
    Data,
    either(0, 50, 80, None, TIMED_OUT),
    either(None, file(TEN), file(TEN + timedelta(hours=1))),
    either((), ("v1",)),
) | either(TIMED_OUT)


@given(claims, inspections)
def test_only_a_whole_claim_that_our_look_confirms_passes(signal, data):
    counted = isinstance(data, Data) and isinstance(data.rows, int)
    if isinstance(signal, Manifest):
        whole = (signal.partition, signal.state) == (DAY, "COMPLETE") and signal.version is not None
        proven = counted and whole and signal.rows == data.rows and set(data.versions) <= {signal.version}
    else:
        proven = (
            isinstance(signal, Marker)
            and counted
            and data.rows > 0
            and all(f.modified <= TEN for f in data.files or ())
        )
    finding = judge("x", WANTED, Evidence(signal, data, "f"))
    assert (finding.verdict == "PASS") == (finding.snapshot is not None) == proven


@given(claims, inspections)
def test_a_failed_look_up_is_never_missing_and_keeps_what_the_claim_showed(signal, data):
    def codes(signal, data):
        return {reason.code for reason in judge("x", WANTED, Evidence(signal, data)).reasons}

    assert judge("x", WANTED, Evidence(TIMED_OUT, data)).verdict == "UNKNOWN"
    assert codes(signal, data) & {"wrong_partition", "incomplete", "missing"} <= codes(signal, TIMED_OUT)


@given(st.lists(st.sampled_from(Verdict), min_size=1))
def test_block_outranks_unknown_and_only_all_pass_passes(verdicts):
    assert Verdict.worst(verdicts) == (
        "BLOCK" if "BLOCK" in verdicts else "UNKNOWN" if "UNKNOWN" in verdicts else "PASS"
    )
