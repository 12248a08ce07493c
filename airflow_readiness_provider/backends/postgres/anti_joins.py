"""NOT IN as a join. PostgreSQL reads the query of a NOT IN again for every row once that outgrows work_mem."""

from sqlglot import exp


def join_not_in(query: exp.Expr) -> None:
    for number, test in enumerate(list(query.find_all(exp.In))[::-1]):
        if _can_join(test):
            _join(test, f"_match_{number}")


def _can_join(test: exp.In) -> bool:
    """Whether this is NOT IN over a query that stands alone, in a place that sees single rows."""
    query, select = test.args.get("query"), test.parent_select
    if not query or not select or not isinstance(test.parent, exp.Not) or isinstance(test.this, exp.Tuple):
        return False
    own = {each.alias_or_name for each in query.find_all(exp.Table, exp.Subquery)}
    alone = all(not column.table or column.table in own for column in query.find_all(exp.Column))
    commas = any(not join.args.get("on") and not join.kind for join in select.args.get("joins") or ())
    per_row = not isinstance(test.find_ancestor(exp.Where, exp.Case, exp.Join, exp.Select), exp.Join | exp.Select)
    grouped = select.args.get("group") or any(each.find(exp.AggFunc) for each in select.expressions)
    inside = isinstance(test.find_ancestor(exp.Where, exp.AggFunc, exp.Select), exp.Where | exp.AggFunc)
    return bool(alone and not commas and select.args.get("from_") and per_row and (inside or not grouped))


def _join(test: exp.In, name: str) -> None:
    """The join keeps IN's meaning: without a match, a NULL on either side makes the answer NULL."""
    select, value = test.parent_select, test.this
    assert select is not None
    alias = exp.TableAlias(this=exp.to_identifier(name), columns=[exp.to_identifier("found")])
    values = exp.select("found").distinct().from_(exp.Subquery(this=test.args["query"].this, alias=alias))
    if isinstance(select.parent, exp.SetOperation):
        # A side of a UNION can have its own WITH only in brackets.
        select.replace(brackets := exp.Subquery())
        brackets.set("this", select)
    select.with_(name + "_all", as_=values, copy=False)
    match = exp.column("found", name)
    select.join(
        exp.table_(name + "_all", alias=name), on=exp.paren(value.copy()).eq(match), join_type="left", copy=False
    )
    doubt = exp.or_(
        exp.and_(exp.paren(value.copy()).is_(exp.null()), f"exists (select 1 from {name}_all)"),
        f"exists (select 1 from {name}_all where found is null)",
    )
    test.replace(exp.case().when(match.is_(exp.null()).not_(), "true").when(doubt, "null").else_("false"))
