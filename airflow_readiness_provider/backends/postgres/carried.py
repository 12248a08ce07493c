"""What users have set on a table or a view, as statements that set the same on the one that takes its place."""

from collections.abc import Collection

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres.changes import oid
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.sql.names import TableName

ROLE = "case grantee when 0 then 'public' else grantee::regrole::text end"


def owner(database: Database, source: TableName, target: TableName) -> list[str]:
    """Statements that copy the owner. Else an administrator's run would make tables closed to the publishing role."""
    found = database.execute(
        f"select relowner::regrole::text from pg_class where oid = {oid(source)} "
        "and pg_get_userbyid(relowner) <> current_user and pg_has_role(relowner, 'member')"
    )
    return [f"alter table {target} owner to {role}" for (role,) in found.rows]


def access(database: Database, source: TableName, target: TableName, columns: Collection[str] = ()) -> list[str]:
    """The owner and the grants, also those on these columns, and none from the schema's defaults."""
    grants = database.execute(
        f"select privilege_type, attname, {ROLE}, is_grantable from (select null as attname, coalesce(relacl, "
        f"acldefault('r', relowner)) as acl from pg_class where oid = {oid(source)} union all select attname, attacl "
        f"from pg_attribute where attrelid = {oid(source)}) as lists, aclexplode(acl)"
    )
    defaults = database.execute(
        f"select distinct {ROLE} from pg_default_acl, aclexplode(defaclacl) "
        "where defaclrole = to_regrole(quote_ident(current_user)) and grantee <> defaclrole"
    )
    steps = [f"revoke all on {target} from {role}" for (role,) in defaults.rows]
    steps += owner(database, source, target)
    for privilege, column, role, passes_on in grants.rows:
        if column is None or column in columns:
            on_column = f" ({quoting.name(column)})" if column else ""
            steps.append(f"grant {privilege}{on_column} on {target} to {role}{' with grant option' * passes_on}")
    return steps


def comments(database: Database, kind: str, name: TableName, columns: Collection[str]) -> list[str]:
    """Statements that repeat the comments on a relation and these columns. `kind` is `table` or `view`."""
    found = database.execute(
        "select attname, description from pg_description left join pg_attribute on (attrelid, attnum) = "
        f"(objoid, objsubid) where objoid = {oid(name)} and classoid = 'pg_class'::regclass"
    )
    places = {None: f"{kind} {name}"} | {each: f"column {name}.{quoting.name(each)}" for each in columns}
    return [f"comment on {places[on]} is {quoting.literal(text)}" for on, text in found.rows if on in places]


def rules(database: Database, view: TableName) -> list[str]:
    """The triggers and the rules of a view."""
    found = database.execute(
        f"select pg_get_triggerdef(oid) from pg_trigger where tgrelid = {oid(view)} union all "
        f"select pg_get_ruledef(oid) from pg_rewrite where ev_class = {oid(view)} and rulename <> '_RETURN'"
    )
    return [text for (text,) in found.rows]


def options(database: Database, view: TableName) -> str:
    """The WITH clause of a view, such as `security_invoker`. CREATE OR REPLACE drops what it does not repeat."""
    found = database.execute(f"select unnest(reloptions) from pg_class where oid = {oid(view)}").rows
    if not found:
        return ""
    return f" with ({', '.join(each for (each,) in found)})"
