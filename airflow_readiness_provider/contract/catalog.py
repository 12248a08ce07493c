"""The contracts in a folder, and who reads whom."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.folders import also_in, contract_files
from airflow_readiness_provider.errors import ContractError

MAX_DEPTH = 4

Target = Contract | str | os.PathLike[str]


@dataclass(frozen=True)
class Catalog:
    """A set of contracts, by asset id. `errors` holds, by file, why one did not load; the others still do."""

    contracts: dict[str, Contract]
    errors: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Catalog:
        """Every YAML file with the key `asset` or `quality_gates`, down to four levels of folders."""
        return cls.of_files({path: load_in(folder, path) for path in texts_in(folder)})

    @classmethod
    def of_files(cls, loaded: Mapping[Path, Contract | str]) -> Catalog:
        """From each file's contract or error. Of two files with one id, the first counts."""
        catalog = cls({})
        for path, contract in loaded.items():
            if isinstance(contract, str):
                catalog.errors[str(path)] = contract
            elif (first := catalog.contracts.setdefault(contract.asset.id, contract)) is not contract:
                problem = f"{path} and {first.file} both publish {contract.asset.id}. Rename one asset."
                catalog.errors[str(path)] = problem
        return catalog

    @classmethod
    def of(cls, contracts: Iterable[Contract]) -> Catalog:
        """These contracts, and all that they read from."""
        found: dict[str, Contract] = {}
        todo = list(contracts)[::-1]
        while todo:
            if (contract := todo.pop()).asset.id not in found:
                found[contract.asset.id] = contract
                todo[:0] = filter(None, map(contract.upstream, contract.dependencies))
        return cls(found)

    def whole(self) -> Catalog:
        """This catalog, if it lacks nothing. Raises ContractError if a contract did not load, or there is none."""
        if self.errors or not self.contracts:
            raise ContractError("\n".join(self.errors.values()) or "The folder holds no contract. Name one that does.")
        return self

    def upstream(self, asset_id: str) -> list[str]:
        """The ids of the other assets that this one reads, also those whose contracts are not here."""
        read = (each.published_asset.id for each in self.contracts[asset_id].dependencies if each.published_asset)
        return [each for each in dict.fromkeys(read) if each != asset_id]

    def downstream(self, asset_id: str) -> list[str]:
        return [each for each in self.contracts if asset_id in self.upstream(each)]

    def upstream_first(self) -> list[Contract]:
        try:
            order = list(TopologicalSorter({each: self.upstream(each) for each in self.contracts}).static_order())
        except CycleError as error:
            raise ContractError(
                f"These assets read each other in a cycle: {' -> '.join(error.args[1])}. Remove one dependency."
            ) from None
        return [self.contracts[each] for each in order if each in self.contracts]


def texts_in(folder: str | os.PathLike[str]) -> dict[Path, bytes]:
    """The files of a folder's catalog, with their texts."""
    if not os.path.isdir(folder):
        raise ContractError(f"{folder} is no folder. Name the one that holds the contracts.")
    return dict(contract_files(Path(folder).absolute(), MAX_DEPTH))


def load_in(folder: str | os.PathLike[str], path: Path) -> Contract | str:
    """One contract of a folder, or why it does not load."""
    try:
        with also_in(folder):
            return Contract.load(path)
    except ContractError as error:
        return str(error)


def contracts_of(targets: Target | Sequence[Target]) -> list[Contract]:
    """Load the targets. A folder stands for all contracts in it."""
    listed = [targets] if isinstance(targets, Contract | str | os.PathLike) else targets
    folders = [each for each in listed if not isinstance(each, Contract) and os.path.isdir(each)]
    found: list[Contract] = []
    with also_in(*folders):
        for each in listed:
            if isinstance(each, Contract) or each not in folders:
                found.append(Contract.of(each))
            else:
                found += Catalog.load(each).whole().contracts.values()
    return found
