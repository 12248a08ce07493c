"""Who reads whom among a catalog's assets, as far as one reader may know."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.messages import mentions

WITHHELD = "The rest concerns an upstream asset or DAG that you may not see."


class Sight:
    """The assets and DAGs that one reader may see. Nothing is followed through an asset that is hidden from them."""

    def __init__(
        self,
        catalog: Catalog,
        may_see: Callable[[str], bool] = lambda asset_id: True,
        may_see_dag: Callable[[str], bool] = lambda dag_id: True,
    ) -> None:
        self.catalog, self.may_see, self.may_see_dag = catalog, cache(may_see), cache(may_see_dag)
        self._readers: dict[str, list[str]] | None = None
        self._hidden: dict[str, dict[str, AssetRef]] = {}

    def downstream(self, asset_id: str) -> list[str]:
        """The assets that are built on this one, nearest first."""
        if self._readers is None:
            self._readers = defaultdict(list)
            for reader in filter(self.may_see, self.catalog.contracts):
                for read in self.catalog.upstream(reader):
                    self._readers[read].append(reader)
        reached, seen = [asset_id], {asset_id}
        for each in reached:
            new = [reader for reader in self._readers.get(each, ()) if reader not in seen]
            reached += new
            seen.update(new)
        return reached[1:]

    def hidden_upstream(self, contract: Contract) -> dict[str, AssetRef]:
        """By id, the upstream assets that are hidden, or that are read only through a hidden one."""
        if contract.asset.id not in self._hidden:
            every = self._upstream(contract, lambda asset_id: True)
            seen = every if all(map(self.may_see, every)) else self._upstream(contract, self.may_see)
            self._hidden[contract.asset.id] = {each: ref for each, ref in every.items() if each not in seen}
        return self._hidden[contract.asset.id]

    def hidden_inputs(self, contract: Contract) -> set[str]:
        """The names of the contract's inputs that are hidden assets, or the runs of hidden DAGs."""
        return {each.name for each in contract.dependencies if self.hides(each)}

    def hides(self, dependency: Dependency) -> bool:
        if dependency.published_asset:
            return not self.may_see(dependency.published_asset.id)
        return dependency.is_runs and not self.may_see_dag(dependency.subject)

    def screen(self, contract: Contract, text: str) -> str:
        """An error or a reason that this package wrote for the asset, unless it speaks of what is hidden."""
        words = {word for each in self.hidden_upstream(contract).values() for word in _words_for(each)}
        for dependency in filter(self.hides, contract.dependencies):
            words.update((dependency.name, dependency.subject))
        return WITHHELD if mentions(text, [each.lower() for each in words]) else text

    def _upstream(self, contract: Contract, follows: Callable[[str], bool]) -> dict[str, AssetRef]:
        found: dict[str, AssetRef] = {}
        todo = [contract]
        while todo:
            reader = todo.pop()
            for dependency in reader.dependencies:
                asset = dependency.published_asset
                if asset is None or asset.id in found or not follows(asset.id):
                    continue
                found[asset.id] = asset
                try:
                    upstream = self.catalog.contracts.get(asset.id) or reader.upstream(dependency)
                except ContractError:
                    upstream = None
                if upstream:
                    todo.append(upstream)
        return found


def _words_for(asset: AssetRef) -> Iterable[str]:
    """All by which an error could name the asset or its store."""
    words = {asset.id}
    for address in (asset.store.address, asset.store.ledger_address):
        words.update(filter(None, (address.path, address.conn_id)))
        if address.table:
            name = address.table.replace('"', "").replace("`", "").rpartition(".")[2]
            words.update(name + suffix for suffix in ("", "__ledger", "__heads", "__current", "__versions"))
    return words
