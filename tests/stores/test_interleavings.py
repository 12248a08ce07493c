"""Publishes, rollbacks and gc in any order, with faults and with one running in the middle of another."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from airflow_readiness_provider.errors import ConflictError, StoreError, UnavailableError
from airflow_readiness_provider.recovery.gc import Retention
from airflow_readiness_provider.testing.faults import MODES, Fault, attempt
from airflow_readiness_provider.testing.scenarios import GATE, Witness, collect, publish_batch, roll_back
from tests.stores.taps import TAPS

OPERATIONS = st.sampled_from(["publish", "rollback", "gc", "publish", "reject", "shadow", "gc_replaced"])


def machine(asset):
    tap, days, batches = TAPS[asset.contract.asset.store.kind], count(), count(1)
    context, rival = asset.open()[0], asset.open()[0]

    class Partition(RuleBasedStateMachine):
        @initialize()
        def start(self):
            self.witness = Witness(asset, context, str(date(2020, 1, 1) + timedelta(next(days))))
            self.witness.check(self.operation("publish")(context))

        def operation(self, name):
            key, batch = self.witness.key, next(batches)
            return {
                "publish": partial(publish_batch, key=key, batch=batch),
                "reject": partial(publish_batch, key=key, batch=-batch),
                "shadow": partial(publish_batch, key=key, batch=batch, shadow="always"),
                "rollback": partial(roll_back, key=key),
                "gc": partial(collect, key=key),
                "gc_replaced": partial(collect, key=key, retention=Retention(retention="0s")),
            }[name]

        @rule(name=OPERATIONS, mode=st.sampled_from(MODES), at=st.integers(1, 12))
        def stop(self, name, mode, at):
            self.witness.check(attempt(context, tap, self.operation(name), Fault(mode, at)))

        @rule(name=OPERATIONS, others=st.lists(OPERATIONS, min_size=1, max_size=2), at=st.integers(1, 40))
        def overtake(self, name, others, at):
            results, started = [], []

            def run_others():
                for other in others:
                    with suppress(ConflictError, UnavailableError, StoreError):
                        results.append(self.operation(other)(rival))

            def meanwhile():
                started.append(pool.submit(run_others))
                # On a database, the others may be waiting for a lock that the paused one holds.
                wait(started, timeout=2)

            with ThreadPoolExecutor(1) as pool:
                result = attempt(context, tap, self.operation(name), Fault("pause", at, meanwhile))
                (started[0] if started else pool.submit(run_others)).result()
            self.witness.check(result, *results)

        def teardown(self):
            if hasattr(self, "witness"):
                self.witness.check_settled(self.operation("publish")(context))
                self.witness.check_nothing_is_left_behind()

    return Partition


@pytest.mark.parametrize("backend", list(TAPS), indirect=True)
def test_no_order_of_operations_and_faults_tears_a_read_or_loses_a_commit(stored_asset):
    limits = settings(
        max_examples=4, stateful_step_count=10, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(machine(stored_asset(GATE)), settings=limits)
