"""Recovery and governance on every store."""

from airflow_readiness_provider import status
from tests.support.project import DAY, ORDERS, orders


def test_a_restatement_is_rejected_replayed_waived_promoted_and_held(project, stored_asset):
    asset = stored_asset("row_count < 4", dependencies=[ORDERS])
    project.land(orders(2))
    assert asset.cli("publish", "-p", DAY).code == 0
    project.land(orders(3), version="v2")
    assert asset.cli("recompute", "--json").json["status"] == "published"
    project.land(orders(5), version="v3")
    assert asset.cli("recompute", "--json").json["status"] == "blocked"

    looser = project.contract("row_count < 9", dependencies=[ORDERS], asset={"store": asset.backend.store("daily")})
    assert looser.asset.store == asset.contract.asset.store
    replayed = asset.cli("replay", "--json").json["versions"]
    assert [(each["role"], each["flipped"]) for each in replayed] == [
        *(("replaced", False), ("live", False), ("rejected", True))
    ]

    assert (asset.cli("promote", "-p", DAY).code, asset.ids()) == (1, [0, 1, 2])
    asset.cli("waive", "--gate", "g0", "--reason", "a sale", "--until", "1d")
    assert (asset.cli("promote", "-p", DAY).code, asset.ids()) == (0, [0, 1, 2, 3, 4])
    asset.cli("hold", "-p", DAY, "--reason", "disputed")
    assert status(asset.contract, DAY).state == "unavailable"
    actions = asset.cli("incident", "-p", DAY, "--json").json["actions"]
    assert [each["kind"] for each in actions] == ["published", "waiver", "promoted", "hold"]
