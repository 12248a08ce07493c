"""A PostgreSQL script that replaces a partition of its target: what it may do, and where it names that table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from airflow_readiness_provider.expressions.statements import TEMPORARY, Reference, Statement, statements_of
from airflow_readiness_provider.expressions.tokens import Edit

# The store has a transaction, locks and statistics of its own.
_NEEDLESS = ("begin", "start", "commit", "end", "lock", "savepoint", "release")
_WITH_ROWS = ("select", "with", "values", "table", "(", "insert", "update", "delete", "merge")
_NOT_TO_SET = ("role", "authorization", "characteristics")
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
        return any(_has(step.statement, "on", "conflict") for step in self.steps)

    @property
    def updates(self) -> bool:
        """Whether it may update rows of the target."""
        writers = (step.statement for step in self.steps if any(map(self.may_be_target, step.changes)))
        return "update" in self._verbs() or any(
            _has(each, "do", "update") or _has(each, "then", "update") for each in writers
        )

    @property
    def only_inserts(self) -> bool:
        """Whether none of its writes depends on the rows that the target has."""
        return not self.upserts and self._verbs() == {"insert"}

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
        return statement.key(0) in _NEEDLESS or (
            statement.key(0) == "set" and statement.key(1) in ("constraints", "transaction")
        )

    def _check(self, step: Step) -> None:
        if any(map(self.may_be_target, step.changes)) and _has(step.statement, "matched", "by", "source"):
            raise ValueError("WHEN NOT MATCHED BY SOURCE could reach every partition. Write a DELETE or an UPDATE.")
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
    if verb in ("rollback", "abort"):
        raise ValueError("a script runs whole or not at all, so it cannot roll back. Remove that, and what it undoes.")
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


def _has(statement: Statement, *words: str) -> bool:
    return any(_stands_at(statement, index, *words) for index in range(len(statement.tokens)))


def _stands_at(statement: Statement, index: int, *words: str) -> bool:
    return all(statement.key(index + offset) == word for offset, word in enumerate(words))


def as_select(statement: Statement, table: Reference, rows: str) -> list[Edit]:
    """Edits that turn a DELETE, an UPDATE or a MERGE into a query that gives a row if it would reach one of `rows`.

    The WITH queries before it stay, and those may write.
    """
    tokens, depth = statement.tokens, statement.depths[table.first]
    level = [index for index in range(table.after, len(tokens)) if statement.depths[index] == depth]
    end = next((index for index in level if statement.key(index) == ")"), len(tokens))
    clauses: dict[str, Edit] = {}
    for index in level:
        key = statement.key(index)
        if _stands_at(statement, index, "when", "matched") or _stands_at(statement, index, "when", "not", "matched"):
            key = "when matched"
        if index < end and statement.key(index - 1) != "distinct":
            clauses.setdefault(key, (tokens[index].start, tokens[index].end, "join" if table.verb == "merge" else ","))
    last = tokens[end - 1].end
    cut = min(clauses[each][0] if each in clauses else last for each in ("when matched", "returning"))
    verb = table.first - (1 if table.verb == "update" else 2)
    edits = [(tokens[verb].start, tokens[table.after - 1].end, f"select from {rows}")]
    if joined := clauses.get("from" if table.verb == "update" else "using"):
        edits.append(joined)
    if table.verb == "update":
        ends = [clauses[each][0] for each in ("from", "where") if each in clauses]
        edits.append((clauses["set"][0], min([*ends, cut]), ""))
    if not depth:
        return [*edits, (cut, len(statement.text), " limit 1")]
    return [*edits, *_as_last_with_query(statement, verb, cut)]


def _as_last_with_query(statement: Statement, inside: int, cut: int) -> Iterator[Edit]:
    """Edits that select from the WITH query around the token `inside`, which is to end at `cut`."""
    tokens = statement.tokens
    outer = [index for index in reversed(range(inside)) if statement.depths[index] == statement.depths[inside] - 1]
    before = next((index for index in outer if statement.key(index) in (",", "with", "recursive")), outer[0])
    first = next((index for index in outer if statement.key(index) == "with"), 0)
    yield 0, tokens[first].start, ""
    yield tokens[before].end, tokens[outer[0]].end, " _readiness_reached as ("
    yield cut, len(statement.text), ") select from _readiness_reached limit 1"
