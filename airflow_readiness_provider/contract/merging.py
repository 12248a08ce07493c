"""One catalog from a folder's files and from the contracts that DAGs or Python files describe."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.contract.contract import Contract, Peers
from airflow_readiness_provider.contract.descriptions import Description
from airflow_readiness_provider.errors import ContractError


@dataclass
class Merger:
    """Merges anew at each call. A contract or a catalog that has not changed since the last stays the same object."""

    _catalog: Catalog = field(default_factory=lambda: Catalog({}))
    _restored: dict[str, tuple[Description, Contract]] = field(default_factory=dict)
    _peers: Peers = field(default_factory=Peers)

    def merge(self, files: Catalog, described: Iterable[tuple[str, Description]]) -> Catalog:
        """A file wins over a description, and an earlier description over a later one.

        :param described: each with its origin. The key of its error is `ORIGIN: ASSET_ID`.
        """
        errors = dict(files.errors)
        restored: dict[str, tuple[Description, Contract]] = {}
        origins: dict[str, str] = {}
        for origin, description in described:
            asset_id = description.asset_id
            if asset_id in files.contracts:
                continue
            key = f"{origin}: {asset_id}"
            if asset_id not in restored:
                try:
                    restored[asset_id] = description, self._restore(description)
                    origins[asset_id] = origin
                except ContractError as error:
                    errors[key] = f"The contract of {asset_id} in {origin} does not load here: {error}"
            elif not description.agrees_with(restored[asset_id][0]):
                errors[key] = (
                    f"{origins[asset_id]} and {origin} have different contracts for {asset_id}, and the first is "
                    "shown. Give both the same one, or rename one asset."
                )
        self._restored = restored
        contracts = files.contracts | {asset_id: contract for asset_id, (_, contract) in sorted(restored.items())}
        if errors != self._catalog.errors or not _are_same(contracts, self._catalog.contracts):
            self._peers.contracts = contracts
            for contract in contracts.values():
                contract.join(self._peers)
            self._catalog = Catalog(contracts, errors)
        return self._catalog

    def _restore(self, description: Description) -> Contract:
        known = self._restored.get(description.asset_id)
        if known and (known[0] is description or known[0].model_dump_json() == description.model_dump_json()):
            return known[1]
        return description.restore()


def _are_same(first: dict[str, Contract], second: dict[str, Contract]) -> bool:
    return first.keys() == second.keys() and all(first[each] is second[each] for each in first)
