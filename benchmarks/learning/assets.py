"""An asset with one soft gate, to which partitions are published in order."""

from airflow_readiness_provider import Contract, publish


def contract(store, expression, options, grain="day", zone="America/New_York"):
    asset = {"id": "learned", "owner": "benchmark", "partitioning": {"grain": grain, "timezone": zone}}
    gates = {"soft": [{"name": "usual", "expression": expression}], "sensitivity": options.sensitivity}
    return Contract(asset=asset | {"store": str(store)}, quality_gates=gates)


def judged(loaded, frames):
    """The gate's result for each key that it did not skip."""
    found = {}
    for key, frame in frames.items():
        (result,) = (each for each in publish(loaded, key, frame=frame).checks if each.name == "usual")
        if result.status == "UNKNOWN":
            raise SystemExit(f"{key}: {result.actual}")
        if result.status != "SKIPPED":
            found[key] = result
    return found
