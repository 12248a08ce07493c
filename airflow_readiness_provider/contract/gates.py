"""Quality gates as a contract declares them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, field_validator, model_validator

from airflow_readiness_provider.models import Spec, mistake

Dimension = Literal["completeness", "uniqueness", "accuracy", "timeliness", "consistency", "validity"]
Sensitivity = Literal["low", "normal", "high"]
OnFailure = Literal["block_publish", "publish_with_warning", "observe", "quarantine"]


class Gate(Spec):
    """A test of the staged rows: one comparison, a query for failing rows, or a result that another engine reports.

    >>> gate = Gate(name="one_row_per_order", expression="duplicate_count(id) = 0")
    """

    name: str = Field(min_length=1, max_length=200, description="Names it in results, alerts and waivers.")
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

    @field_validator("dimension", "on_failure", mode="before")
    @classmethod
    def _ignore_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_choices(self) -> Gate:
        if sum(each is not None for each in (self.expression, self.sql, self.source)) != 1:
            raise mistake("give exactly one of 'expression', 'sql' and 'source'.")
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
            self, *, hard: Sequence[Gate | Mapping[str, object]] = (), soft: Sequence[Gate | Mapping[str, object]] = (),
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
                    raise mistake(f"the name '{gate.name}' is taken. Give each gate its own.", kind, index, "name")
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
