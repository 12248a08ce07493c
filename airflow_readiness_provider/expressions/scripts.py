"""A PostgreSQL script that replaces a partition of its target: what it may do, and where it names that table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from airflow_readiness_provider.expressions.statements import TEMPORARY, Reference, Statement, statements_of
from airflow_readiness_provider.expressions.tokens import Edit

# The store has a transaction, locks and statistics of its own.
_NEEDLESS = ("begin", "start", "commit", "end", "lock")
_WITH_ROWS = ("select", "with", "values", "table", "(", "insert", "update", "delete", "merge")
_NOT_TO_SET = ("role", "authorization", "transaction", "characteristics")
_ELSEWHERE = "Move that statement to a task of its own."


@dataclass(frozen=True)
class Step:
    """A statement to run. `changes` names the tables that it creates, alters, drops or writes to."""

    statement: Statement
    changes: tuple[Reference, ...]


class Script:
    """Raises ValueError if a statement could change anything but the target and the script's temporary tables.

    :param target: the parts of the target's name
    """

    def __init__(self, sql: str, target: Sequence[str]) -> None:
        self.target = tuple(target)
        statements = statements_of(sql, "postgres")
        self.temporary = temporary_tables(statements)
        self.steps = [Step(each, tuple(_changes(each))) for each in statements if not self._is_needless(each)]
        for step in self.steps:
            self._check(step)
        if not self._verbs() & {"insert", "merge"}:
            raise ValueError(
                f"it inserts nothing into {self._name}. Give one SELECT, or a script that fills that table."
            )

    @property
    def upserts(self) -> bool:
        """Whether it has an ON CONFLICT, which needs the target's unique indexes."""
        pairs = (pair for step in self.steps for pair in pairwise(step.statement.tokens))
        return any((first.key, second.key) == ("on", "conflict") for first, second in pairs)

    @property
    def starts_from_live_rows(self) -> bool:
        """A script that only inserts would otherwise add to its own earlier result."""
        return self.upserts or self._verbs() != {"insert"}

    def is_temporary(self, table: Reference) -> bool:
        return table.parts[:-1] in ((), ("pg_temp",)) and table.parts[-1] in self.temporary

    def may_be_target(self, table: Reference) -> bool:
        """Whether the names agree as far as both go. Only the database knows what a name without a schema means."""
        pairs = zip(reversed(table.parts), reversed(self.target), strict=False)
        return not self.is_temporary(table) and all(own == other for own, other in pairs)

    @property
    def _name(self) -> str:
        return ".".join(self.target)

    def _verbs(self) -> set[str]:
        return {each.verb for step in self.steps for each in step.changes if self.may_be_target(each)}

    def _is_needless(self, statement: Statement) -> bool:
        if statement.key(0) in ("analyze", "analyse"):
            table = statement.name_at(1, "analyze")
            return table is None or not self.is_temporary(table)
        return statement.key(0) in _NEEDLESS or (statement.key(0), statement.key(1)) == ("set", "constraints")

    def _check(self, step: Step) -> None:
        for table in step.changes:
            writes_rows = table.verb in ("insert", "update", "delete", "merge", "truncate")
            if self.is_temporary(table) or (writes_rows and self.may_be_target(table)):
                continue
            if self.may_be_target(table):
                raise ValueError(f"'{_start(step.statement)}' changes more than the rows of {table}. {_ELSEWHERE}")
            raise ValueError(
                f"it writes to {table}, which is neither the asset's table, {self._name}, nor a temporary one that it "
                f"creates. {_ELSEWHERE}"
            )


def temporary_tables(statements: Sequence[Statement]) -> set[str]:
    return {each.parts[-1] for statement in statements for each in _made_temporary(statement)}


def _changes(statement: Statement) -> Iterator[Reference]:
    """Raises ValueError for a statement of which that cannot be told."""
    verb, second = statement.key(0), statement.key(1)
    yield from statement.writes
    if verb in _WITH_ROWS or verb in ("analyze", "analyse") or any(_made_temporary(statement)):
        return
    if verb == "set" and statement.key(statement.past(1, "local", "session")) not in _NOT_TO_SET:
        return
    place, keys = None, list(map(statement.key, range(len(statement.tokens))))
    if verb == "truncate" or (verb in ("drop", "alter") and second in ("table", "view")):
        place = statement.past(1, "table", "view", "if", "exists")
    elif verb == "create" and "index" in keys[1:3] and "on" in keys:
        place = keys.index("on") + 1
    table = None if place is None else statement.name_at(place, verb)
    if table is None:
        raise ValueError(
            f"'{_start(statement)}' could change more than one partition. A script may write rows to the asset's "
            f"table, and use temporary tables. {_ELSEWHERE}"
        )
    while table:
        yield table
        table = statement.name_at(table.after + 1, verb) if statement.key(table.after) == "," else None


def _made_temporary(statement: Statement) -> Iterator[Reference]:
    if statement.key(0) == "create":
        place = statement.past(1, "or", "replace", "global", "local")
        if statement.key(place) in TEMPORARY and statement.key(place + 1) in ("table", "view"):
            yield from filter(None, [statement.name_at(statement.past(place + 2, "if", "not", "exists"), "create")])
    for table in statement.writes:
        if table.verb == "into" and {statement.key(table.first - 1), statement.key(table.first - 2)} & {*TEMPORARY}:
            yield table


def _start(statement: Statement) -> str:
    return " ".join(statement.text.split()[:4])


def as_select(statement: Statement, table: Reference, rows: str) -> list[Edit] | None:
    """Edits that turn a DELETE or an UPDATE into a query for those of `rows` that it would change.

    None if the statement is of another kind, or writes more than once.
    """
    if table.verb not in ("delete", "update") or statement.depths[table.first] or len(statement.writes) > 1:
        return None
    tokens, size = statement.tokens, len(statement.text)
    clauses: dict[str, Edit] = {}
    for index in range(table.after, len(tokens)):
        if not statement.depths[index] and statement.key(index - 1) != "distinct":
            clauses.setdefault(statement.key(index), (tokens[index].start, tokens[index].end, ","))
    verb = tokens[table.first - (2 if table.verb == "delete" else 1)]
    edits = [(verb.start, tokens[table.after - 1].end, f"select from {rows}")]
    if joined := clauses.get("using" if table.verb == "delete" else "from"):
        edits.append(joined)
    if table.verb == "update":
        ends = [clauses[each][0] for each in ("from", "where", "returning") if each in clauses]
        edits.append((clauses["set"][0], min([*ends, size]), ""))
    if "returning" in clauses:
        edits.append((clauses["returning"][0], size, ""))
    return edits
