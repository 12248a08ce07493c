"""The file formats that inputs come in, and the options for reading them."""

import codecs
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.models import Spec

FileKind = Literal["parquet", "csv", "jsonl"]
# The most characters in a CSV row or a JSON object.
MAX_ROW = 16_000_000
# Unless `null_values` is set, these mean NULL among numbers, dates and booleans.
NULL_WORDS = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N")
_ENDINGS: dict[str, FileKind] = {
    "parquet": "parquet",
    "pq": "parquet",
    "csv": "csv",
    "tsv": "csv",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "jsonl",
}


class FileFormat(Spec):
    """How to read an input's files, where their ending and content do not say enough.

    >>> german = FileFormat(delimiter=";", decimal=",", encoding="cp1252", types={"zip": "VARCHAR"})
    """

    kind: FileKind | None = Field(None, description="For files whose names have no known ending.")
    delimiter: str | None = Field(None, min_length=1, max_length=1, description="Default: found from the first lines.")
    quote: str | None = Field(None, max_length=1, description="What encloses a CSV value; '' for nothing. Default: \".")
    escape: str | None = Field(None, max_length=1, description="What comes before an inner quote. Default: a quote.")
    encoding: str = Field("utf-8", description="Of CSV and JSON Lines files.")
    skip_rows: int | None = Field(None, ge=0, description="Lines above the header. Default: title lines are skipped.")
    header: tuple[str, ...] | None = Field(None, description="The column names of CSV files that have no header.")
    null_values: tuple[str, ...] | None = Field(None, description="Texts that mean NULL in every column.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark; the other mark groups thousands.")
    date_format: str | None = Field(None, description="A strptime format for dates or times that are not ISO 8601.")
    types: dict[str, str] = Field(default_factory=dict, description="SQL types by column, such as DECIMAL(12,2).")

    if TYPE_CHECKING:

        def __init__(
            self, *, kind: FileKind | None = None, delimiter: str | None = None, quote: str | None = None,
            escape: str | None = None, encoding: str = "utf-8", skip_rows: int | None = None,
            header: Sequence[str] | None = None, null_values: Sequence[str] | None = None,
            decimal: Literal[".", ","] | None = None, date_format: str | None = None, types: Mapping[str, str] = ...,
        ) -> None: ...  # fmt: skip

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"'{name}' is no encoding. Use a name such as utf-8, utf-16 or cp1252.") from None

    @field_validator("null_values", mode="before")
    @classmethod
    def _accept_one(cls, values: Any) -> Any:
        listed = values if isinstance(values, list | tuple) else [values]
        # YAML reads a bare NULL as no value.
        return ["NULL" if value is None else value for value in listed]

    @model_validator(mode="after")
    def _check_marks(self) -> Self:
        marks = [mark for mark in (self.delimiter, self.quote_mark, self.escape_mark) if mark]
        if len({*marks, "\r", "\n"}) < len(marks) + 2 or not self.quote_mark.isascii():
            raise ValueError("delimiter, quote and escape must differ and be no line break, and quote must be ASCII.")
        return self

    @property
    def quote_mark(self) -> str:
        return '"' if self.quote is None else self.quote

    @property
    def escape_mark(self) -> str | None:
        """None where inner quotes are doubled, or nothing is quoted."""
        return self.escape if self.quote_mark and self.escape not in ("", self.quote_mark) else None

    def kind_of(self, name: str) -> FileKind:
        if name.endswith("._COPYING_"):
            raise InputError(f"{name} is a copy that Hadoop has not finished. Wait for it, or copy the file again.")
        kind = self.kind or _ENDINGS.get(_ending(name))
        if kind is None:
            raise InputError(
                f"{name} does not end in .parquet, .csv or .jsonl. Remove it, start its name with '_' if it is "
                "not data, or set format.kind."
            )
        return kind


def _ending(name: str) -> str:
    return name.lower().removesuffix(".gz").rpartition(".")[2]


def has_known_ending(name: str) -> bool:
    return _ending(name) in _ENDINGS


def is_data(relative_path: str) -> bool:
    """Hadoop's rule: names that start with `_` or `.` are not data, unless they are a `name=value` folder."""
    *folders, name = relative_path.split("/")
    hidden_folder = any(each.startswith(".") or (each.startswith("_") and "=" not in each) for each in folders)
    return bool(name) and not name.startswith(("_", ".")) and not name.endswith("_$folder$") and not hidden_folder
