"""The files that a location names outright, as `source=` and `adopt` do."""

import fnmatch
import re

from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.files.commits import Listing, Surroundings, committed_files
from airflow_readiness_provider.files.ports import Files
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.partitioning.paths import folder_columns
from airflow_readiness_provider.readiness.evidence import DataFile
from airflow_readiness_provider.schema.formats import FileFormat, is_data
from airflow_readiness_provider.schema.rows import FileRows, RowFile


def row_file(folder: str, file: DataFile) -> RowFile:
    """A file to read. The `name=value` folders below the partition's own are columns, which Spark leaves out of it."""
    return RowFile(f"{folder}/{file.path}", folder_columns(file.path), file.size)


class NoFilesError(InputError):
    """A location holds no data file."""


def files_at(files: Files, location: str, options: FileFormat) -> FileRows:
    """One file, the data files of a folder, or the files that a `*` matches. They are listed once, now."""
    folder, found = find_files(files, location)
    return files.rows([row_file(folder, each) for each in found], options)


def find_files(files: Files, location: str) -> tuple[str, list[DataFile]]:
    """The committed files at a location, in order, and the folder that their paths start from."""
    if single := files.stat(location):
        return location.rstrip("/").rpartition("/")[0], [single]
    pattern = re.fullmatch(r"([^*]*)/([^/]*\*.*)", location)
    folder, name = pattern.groups() if pattern else (location.rstrip("/"), "*")
    listed = files.list(folder)
    matching = [each for each in listed if is_data(each.path) and fnmatch.fnmatchcase(each.path, name)]
    found = committed_files(files, Listing(folder, listed, matching))
    listing, around = Listing(folder, listed, found), Surroundings(files)
    around.refuse_tables(listing)
    if not found:
        which = "committed data file" if matching else "data file"
        raise NoFilesError(
            f"There is no {which} at {location}. Check the path, and that the task that writes it has run."
        )
    if uncommitted := around.uncommitted(listing):
        raise InputError(
            f"The job that wrote {location} has not committed {format_keys(uncommitted)}. Wait for it or, if it has "
            "died, write the folder again."
        )
    return folder, sorted(found, key=lambda each: each.path)
