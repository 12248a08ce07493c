"""One look at a partition's files: its completion signal, and which files are its data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import InputError, SourceError
from airflow_readiness_provider.files import deliveries
from airflow_readiness_provider.files.commits import HIDDEN_STARTS, Listing, committed_files
from airflow_readiness_provider.files.ports import Files
from airflow_readiness_provider.files.settings import FilesSettings
from airflow_readiness_provider.files.signals import Fetched, SignalSearch, run_blocking
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.readiness.evidence import (
    Absent,
    CompletionSignal,
    DataFile,
    Delivery,
    Fault,
    Manifest,
    Marker,
)
from airflow_readiness_provider.schema.formats import is_data


@dataclass(frozen=True)
class Survey:
    """A partition's completion signal and data files, before any row is counted.

    There is no `listing` if the files were named one by one, by the path or by a manifest. A `delivery` is there if
    the dependency watches how files arrive, and is also the `signal` if there is no other.
    """

    signal: CompletionSignal
    folder: str
    files: tuple[DataFile, ...] | Fault
    listing: Listing | None = None
    delivery: Delivery | None = None

    @property
    def fault(self) -> Fault | None:
        return next((each for each in (self.signal, self.files) if isinstance(each, Fault)), None)

    @property
    def fingerprint(self) -> str | None:
        if isinstance(self.signal, Absent | Fault) or isinstance(self.files, Fault):
            return None
        if isinstance(self.signal, Delivery) and not self.files:
            return None
        # A marker that is written again, as when Spark writes another partition, changes nothing here.
        signalled = replace(self.signal, written=None) if isinstance(self.signal, Manifest) else None
        facts = signalled and (signalled.partition, signalled.complete, signalled.version, signalled.rows)
        return digest(facts, [(file.path, file.size, file.tag) for file in self.files])


def survey(dependency: FilesSettings, files: Files, wanted: InputPartition) -> Survey:
    """The signal is read before the files are listed. The other order could pair a marker with half the files."""
    search = SignalSearch(dependency, wanted)
    try:
        run_blocking(search.run(_Blocking(files)))
        signal = search.signal()
    except SourceError as error:
        signal = Fault(str(error))
    if not dependency.has_signal and not isinstance(signal, Fault):
        signal = Delivery(wanted.location)
    try:
        listed = _listed(files, search)
        found, listing = _data_among(files, search, signal, listed)
    except (InputError, SourceError) as error:
        return Survey(signal, search.folder, Fault(str(error)))
    if isinstance(signal, Marker):
        own = tuple(path for path in signal.some_files if deliveries.matches(path, search.pattern))
        signal = search.absent if search.at_root and not found else replace(signal, some_files=own)
    delivery = None
    if dependency.watches_arrival:
        delivery = deliveries.delivery_of(dependency, wanted, found, listed)
        found = deliveries.latest_delivery(dependency, found)
        if isinstance(signal, Delivery):
            signal = delivery
    return Survey(signal, search.folder, tuple(sorted(found, key=lambda file: file.path)), listing, delivery)


def _listed(files: Files, search: SignalSearch) -> Sequence[DataFile]:
    """The files that may be the partition's, and what their writers left beside them."""
    if search.single:
        return [search.single]
    if not (start := deliveries.fixed_part(search.pattern)):
        listed = files.list(search.folder)
    elif listed := files.list(search.folder, start):
        # A transfer may hide its file behind a dot until it is whole.
        starts = (*HIDDEN_STARTS, f".{start}") if search.dependency.watches_arrival else HIDDEN_STARTS
        beside = [file for hidden in starts for file in files.list(search.folder, hidden)]
        listed = list(dict.fromkeys([*listed, *beside]))
    if not listed and not search.pattern and not search.dependency.has_signal:
        # With no signal to place, the path may also name one file of any ending.
        search.single = files.stat(search.folder)
    return [search.single] if search.single else listed


def _data_among(
    files: Files, search: SignalSearch, signal: CompletionSignal, listed: Sequence[DataFile]
) -> tuple[Sequence[DataFile], Listing | None]:
    if isinstance(signal, Manifest) and signal.files is not None:
        named = dict(signal.files)
        return [file for file in listed if file.path in named], None
    name, pattern = search.name, search.pattern
    found = [file for file in listed if is_data(file.path) and file.path != name]
    found = [file for file in found if deliveries.matches(file.path, pattern)]
    if search.dependency.watches_arrival:
        found = [file for file in found if not deliveries.is_unfinished(file.path)]
    if search.single:
        return found, None
    found = committed_files(files, Listing(search.folder, listed, found))
    return found, Listing(search.folder, listed, found)


@dataclass(frozen=True)
class _Blocking:
    """Files that answer at once, as the search for a signal wants them."""

    files: Files

    async def stat(self, path: str) -> DataFile | None:
        return self.files.stat(path)

    async def fetch(self, path: str, limit: int) -> Fetched | None:
        if (found := self.files.stat(path)) is None:
            return None
        return Fetched(self.files.read(path, limit) if found.size else b"", found.modified)

    async def may_hold_files(self, folder: str) -> bool:
        return True
