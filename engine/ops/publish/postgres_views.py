"""Making the views on a Postgres table again, since it changes no column that a view reads."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.system import postgres

_READERS = """
WITH RECURSIVE reads AS (
    SELECT ev_class AS reader, refobjid, refobjsubid FROM pg_depend
    JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND objid = r.oid
    WHERE refclassid = 'pg_class'::regclass AND refobjid <> ev_class AND rulename = '_RETURN'),
readers(reader, depth) AS (
    SELECT reader, 1 FROM reads JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
    WHERE refobjid = %s::regclass AND attname = ANY(%s)
    UNION SELECT reads.reader, depth + 1 FROM reads JOIN readers ON refobjid = readers.reader)
SELECT c.oid, c.oid::regclass::text, relkind = 'v', pg_get_viewdef(c.oid),
    coalesce(' WITH (' || array_to_string(reloptions, ', ') || ')', '')
FROM readers JOIN pg_class c ON c.oid = reader
GROUP BY c.oid, relkind, reloptions ORDER BY max(depth), c.oid"""

_ROLE = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
_BELONGINGS = f"""
WITH v AS (SELECT oid, oid::regclass AS name, relowner, relacl FROM pg_class WHERE oid = %s)
SELECT format('GRANT %%s %%s ON %%s TO %%s %%s', privilege_type, part, name, {_ROLE},
    CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
FROM v, LATERAL (SELECT '', relacl UNION ALL
    SELECT format('(%%I)', attname), attacl FROM pg_attribute WHERE attrelid = v.oid) a(part, acl),
    aclexplode(acl)
UNION ALL SELECT format('COMMENT ON %%s IS %%L', CASE objsubid WHEN 0 THEN 'VIEW ' || name
    ELSE format('COLUMN %%s.%%s', name, quote_ident(attname)) END, description)
FROM v JOIN pg_description ON objoid = v.oid AND classoid = 'pg_class'::regclass
LEFT JOIN pg_attribute ON attrelid = v.oid AND attnum = objsubid
UNION ALL SELECT pg_get_triggerdef(t.oid) FROM v JOIN pg_trigger t ON tgrelid = v.oid
UNION ALL SELECT pg_get_ruledef(r.oid) FROM v JOIN pg_rewrite r ON ev_class = v.oid
    AND rulename <> '_RETURN'
UNION ALL SELECT format('ALTER VIEW %%s OWNER TO %%s', name, relowner::regrole) FROM v"""

_DEFAULT_GRANTS = f"""SELECT DISTINCT format('REVOKE ALL ON %%s FROM %%s', oid::regclass, {_ROLE})
FROM pg_class, aclexplode(relacl) WHERE oid = %s::regclass AND grantee <> relowner"""


@contextmanager
def set_aside(
    connection: postgres.Connection,
    table: str,
    columns: Collection[str],
    new_queries: Mapping[str, str],
) -> Iterator[None]:
    """Drop the views that read these columns, and make them again when the block has ended.

    Each keeps its owner, options, grants and comments, and its query unless `new_queries` has
    another for its name. A view that cannot be made again is an error, which names it.
    """
    execute = connection.execute
    views = execute(_READERS, [table, list(columns)]).fetchall()
    belongings = {oid: execute(_BELONGINGS, [oid]).fetchall() for oid, *_ in views}
    replaced = {
        execute("SELECT to_regclass(%s)::oid", [name]).fetchone()[0]: query
        for name, query in new_queries.items()
    }
    for _, name, is_plain, *_ in reversed(views):
        if not is_plain:
            raise _in_the_way(name, "it is materialized")
        with _naming(name):
            execute(f"DROP VIEW {name}")
    yield
    for oid, name, _, query, options in views:
        with _naming(name):
            execute(f"CREATE VIEW {name}{options} AS {replaced.get(oid, query)}")
            for (statement,) in [*execute(_DEFAULT_GRANTS, [name]), *belongings[oid]]:
                execute(statement)


@contextmanager
def _naming(view: str) -> Iterator[None]:
    import psycopg

    try:
        yield
    except (psycopg.ProgrammingError, psycopg.DataError, psycopg.InternalError) as error:
        raise _in_the_way(view, str(error).partition("\n")[0]) from None


def _in_the_way(view: str, reason: str) -> DriftdeskError:
    return DriftdeskError(
        f"The view {view} reads a column that has to change, and cannot be made again: {reason}."
        " Nothing was changed. Drop the view, publish, and then create it again."
    )
