"""Who may call the functions that look inside an index, and with which rights they run."""

import psycopg
import pytest

from tables import copy_rows, create_index, create_table, indexed_table, scalar, verify
from vectors import clusters

POINTS = clusters(300, 8)

each_function = pytest.mark.parametrize(
    "call",
    [
        "diskann_verify(%s::regclass)",
        "diskann_stats(%s::regclass)",
        "diskann_prewarm(%s::regclass, 65536)",
        "diskann_recall(%s::regclass, 5, 5, '{0}')",
    ],
    ids=lambda call: call.partition("(")[0],
)


def run(db, call, index="ann"):
    rows = db.execute(f"SELECT * FROM public.{call}", [index]).fetchall()
    assert len(rows) == 1


@pytest.fixture
def role(db, database):
    """An ordinary role, which may execute the functions and has no right to any table."""
    name = f"{database}_user"
    db.execute(f"CREATE ROLE {name}; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO {name}")
    return name


@each_function
def test_needs_select_on_the_whole_table(db, role, call):
    indexed_table(db, POINTS)
    db.execute(f"GRANT INSERT, SELECT (id) ON items TO {role}; SET ROLE {role}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        run(db, call)
    db.execute(f"RESET ROLE; GRANT SELECT ON items TO {role}; SET ROLE {role}")
    run(db, call)


@each_function
def test_refuses_whom_row_level_security_restricts(db, role, call):
    indexed_table(db, POINTS)
    db.execute(f"GRANT SELECT ON items TO {role}; ALTER TABLE items ENABLE ROW LEVEL SECURITY")
    db.execute("CREATE POLICY few ON items USING (id < 10)")
    run(db, call)
    db.execute(f"SET ROLE {role}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match=r"row.level security"):
        run(db, call)


@each_function
def test_index_expressions_never_run_with_the_callers_rights(db, role, call):
    create_table(db, POINTS.shape[1])
    copy_rows(db, POINTS)
    db.execute(f"""
        ALTER TABLE items OWNER TO {role}, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE FUNCTION as_owner(v vector) RETURNS vector IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            ASSERT current_user = '{role}';
            RETURN v;
        END $$""")
    create_index(db, "(as_owner(v)::vector(8)) vector_l2_ops", where="as_owner(v) IS NOT NULL")
    run(db, call)
    assert scalar(db, "SELECT current_user = session_user")


@each_function
def test_ignores_look_alikes_on_the_search_path(db, call):
    indexed_table(db, POINTS)
    db.execute("CREATE SCHEMA decoy; CREATE TEMPORARY TABLE items (); CREATE TYPE decoy.vector")
    fails = "IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RAISE 'a decoy ran'; END $$"
    db.execute(f"CREATE FUNCTION decoy.hashtid(tid) RETURNS int {fails}")
    for operator, operand, result in [
        ("<->", "public.vector", "float8"),
        ("<>", "tid", "bool"),
        ("<>", "float8", "bool"),
    ]:
        db.execute(f"""
            CREATE FUNCTION decoy.compare({operand}, {operand}) RETURNS {result} {fails};
            CREATE OPERATOR decoy.{operator}
                (FUNCTION = decoy.compare, LEFTARG = {operand}, RIGHTARG = {operand})""")
    db.execute("SET search_path = pg_temp, decoy, pg_catalog")
    run(db, call, "public.ann")
    assert scalar(db, "SHOW search_path") == "pg_temp, decoy, pg_catalog"


@each_function
def test_takes_any_identifier(db, call):
    schema, table, column, index = '"Odd; --"', '"it\'s ""a"" table"', '"$1 ü)"', '"ORDER BY \\"'
    db.execute(f"CREATE SCHEMA {schema}")
    create_table(db, POINTS.shape[1], table=f"{schema}.{table}")
    copy_rows(db, POINTS, table=f"{schema}.{table}")
    db.execute(f"ALTER TABLE {schema}.{table} RENAME v TO {column}")
    create_index(db, f"{column} vector_l2_ops", index=index, table=f"{schema}.{table}")
    run(db, call, f"{schema}.{index}")


@each_function
def test_refuses_what_is_not_a_readable_diskann_index(connect, db, call):
    indexed_table(db, POINTS)
    db.execute("""
        CREATE INDEX by_id ON items (id);
        CREATE TABLE parent (v vector(8)) PARTITION BY RANGE (v);
        CREATE INDEX partitioned ON parent USING diskann (v vector_l2_ops);
        UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'ann'::regclass""")
    other = connect()
    create_table(other, 8, table="scratch", persistence="TEMPORARY")
    create_index(other, index="private", table="scratch")
    private = scalar(other, "SELECT 'private'::regclass::oid::text")

    for relation in ("items", "by_id", "partitioned", "ann", private, "4000000000"):
        with pytest.raises(psycopg.DatabaseError) as raised:
            run(db, call, relation)
        assert not isinstance(raised.value, psycopg.InternalError), relation
    db.execute("REINDEX INDEX ann")
    verify(db)


def test_prewarm_loads_no_more_than_it_is_allowed(new_server):
    server = new_server()
    with server.connect() as db:
        db.execute("CREATE EXTENSION pg_buffercache")
        indexed_table(db, clusters(5000))
    server.restart()
    cached = "SELECT 8192 * count(*) FROM pg_buffercache WHERE relfilenode = 'ann'::regclass"
    with server.connect() as db:
        size = scalar(db, "SELECT pg_relation_size('ann')")
        db.execute("SELECT diskann_prewarm('ann', %s)", [size // 4])
        assert size // 5 <= scalar(db, cached) <= size // 4
        db.execute("SELECT diskann_prewarm('ann', %s)", [2 * size])
        assert scalar(db, cached) >= 0.95 * size
