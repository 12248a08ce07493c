"""Quality gates as a contract declares them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, field_validator, model_validator

from airflow_readiness_provider.contract import short_forms
from airflow_readiness_provider.models import Spec, check_keys, mistake

Dimension = Literal["completeness", "uniqueness", "accuracy", "timeliness", "consistency", "validity"]
Sensitivity = Literal["low", "normal", "high"]
OnFailure = Literal["block_publish", "publish_with_warning", "observe", "quarantine"]
Value = str | int | float | Decimal | date


def _short_form(description: str) -> Any:
    """A key that is taken and never kept, since it becomes the gate's expression."""
    return Field(default=None, description=description, exclude=True, repr=False)


class Gate(Spec):
    """A test of the staged rows: one comparison, a query for failing rows, or a result that another engine reports.

    The commonest comparisons have short forms. A gate keeps only the `expression` that its short form stands for.

    >>> gate = Gate(name="one_row_per_order", expression="duplicate_count(id) = 0")
    >>> Gate(columns=["id", "amount"]).expression
    'null_count(id, amount) = 0'
    """

    name: str = Field(
        default="",
        min_length=1,
        max_length=200,
        description="Names it in results, alerts and waivers. Default: made from its expression or short form.",
    )
    expression: str | None = Field(default=None, description="One comparison, such as null_count(id) = 0.")
    sql: str | None = Field(default=None, description="A query for failing rows, over 'staged' and the inputs.")
    source: str | None = Field(default=None, description="The outside engine that must report a result of this name.")
    dimension: Dimension | None = Field(default=None, description="The aspect of quality that it tests.")
    owner: str | None = Field(default=None, description="Who answers for a failure.")
    impact: str | None = Field(default=None, description="What a failure means for the business.")
    on_failure: OnFailure | None = Field(
        default=None, description="Default: block_publish if hard, else publish_with_warning."
    )
    max_share: float | None = Field(
        default=None, gt=0, lt=1, description="With quarantine: more bad rows than this block."
    )
    columns: str | Sequence[str] | None = _short_form("None of these columns is NULL.")
    unique: str | Sequence[str] | None = _short_form("No two rows agree in all of these columns.")
    column: str | None = _short_form("What accepted_values, min, max, pattern or references tests.")
    accepted_values: Value | Sequence[Value] | None = _short_form("The column holds no other value.")
    min: Value | None = _short_form("The column's lowest allowed number, date or time.")
    max: Value | None = _short_form("The column's highest allowed number, date or time.")
    pattern: str | None = _short_form("A regular expression that the whole of each value matches.")
    references: str | None = _short_form("INPUT.COLUMN, which holds each value of the column.")

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, data: Any) -> Any:
        if isinstance(data, str):
            data = {"expression": data}
        if not isinstance(data, Mapping):
            return data
        check_keys(data, cls.model_fields)
        return short_forms.expanded({key: value for key, value in data.items() if value is not None})

    @field_validator("dimension", "on_failure", mode="before")
    @classmethod
    def _ignore_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_choices(self) -> Gate:
        if sum(each is not None for each in (self.expression, self.sql, self.source)) != 1:
            raise mistake(
                "give exactly one of 'expression', 'sql' and 'source', or a short form such as 'columns: [a, b]'."
            )
        if not self.name:
            raise mistake("this key is required; add it.", "name")
        if (self.on_failure == "quarantine") != (self.max_share is not None):
            raise mistake("'on_failure: quarantine' and 'max_share' (such as 0.01) go together. Give both or neither.")
        if self.on_failure == "quarantine" and not self.expression:
            raise mistake("only an 'expression' can say which rows to quarantine.", "on_failure")
        return self


class Revision(Spec):
    """Why the gates are as they are. It is kept in the ledger with the rule version, and changes no outcome."""

    reason: str | None = None
    approver: str | None = None
    effective_from: date | None = None
    effective_until: date | None = None


class QualityGates(Spec):
    """A contract's gates. A failed hard one keeps the previous version, and a failed soft one only warns.

    >>> gates = QualityGates(hard=[Gate(name="has_id", expression="null_count(id) = 0")])
    """

    hard: tuple[Gate, ...] = Field((), description="Gates that block the publish when they fail.")
    soft: tuple[Gate, ...] = Field((), description="Gates that publish with a warning when they fail.")
    tolerances: dict[str, Decimal] = Field(
        default_factory=dict, description="Numbers that gates use as tolerances.NAME."
    )
    samples: int = Field(5, ge=0, le=100, description="How many offending rows a failed gate shows; 0 for none.")
    sensitivity: Sensitivity = Field("normal", description="How readily the gates that learn raise an alarm.")
    revision: Revision = Field(default_factory=Revision, description="Why the gates are as they are.")

    if TYPE_CHECKING:

        def __init__(
            self, *, hard: Sequence[Gate | str | Mapping[str, object]] = (),
            soft: Sequence[Gate | str | Mapping[str, object]] = (),
            tolerances: Mapping[str, Decimal | float | str] = ..., samples: int = 5,
            revision: Revision | Mapping[str, object] = ..., sensitivity: Sensitivity = "normal",
        ) -> None: ...  # fmt: skip

    @model_validator(mode="after")
    def _check_names(self) -> QualityGates:
        if not self.hard and not self.soft:
            raise mistake("give at least one gate, such as hard: [{name: has_id, expression: 'null_count(id) = 0'}].")
        seen = set(BUILT_IN)
        for kind, gates in (("hard", self.hard), ("soft", self.soft)):
            for index, gate in enumerate(gates):
                if gate.name in seen:
                    raise mistake(
                        f"the name '{gate.name}' is taken. Give each gate its own 'name'.", kind, index, "name"
                    )
                seen.add(gate.name)
        return self

    @property
    def all(self) -> tuple[Gate, ...]:
        """Every gate, with `on_failure` filled in."""
        return tuple(
            gate.model_copy(update={"on_failure": gate.on_failure or default})
            for gates, default in ((self.hard, "block_publish"), (self.soft, "publish_with_warning"))
            for gate in gates
        )


# The checks that every publish makes. They are listed among the results only when they have something to say.
BUILT_IN = ("asset.not_empty", "asset.partition_column", "asset.columns", "asset.same_columns", "asset.sensitive")
