"""The routes behind the schema browser."""

import pytest

from .api import Api


def names(listed):
    return [one["name"] for one in listed]


def test_tables_and_columns_come_with_their_types_and_comments(api, database):
    api.sql(
        "CREATE TABLE a_b (n DECIMAL(9,2) COMMENT '<b>', v VARCHAR(5), s STRUCT<wing:INT>) "
        "COMMENT 'Of bees' PARTITIONED BY (ds STRING)",
        "CREATE VIEW axb AS SELECT 1 AS one",
        database=database,
    )
    assert {database, "default"} <= set(names(api.get("databases")["databases"]))
    table = {"name": "a_b", "type": "TABLE", "comment": "Of bees"}
    view = {"name": "axb", "type": "VIEW", "comment": None}
    assert api.get(f"databases/{database}/tables")["tables"] == [table, view]
    found = api.get(f"databases/{database.upper()}/tables/A_B")
    columns = [(one["name"], one["type"], one["comment"]) for one in found.pop("columns")]
    assert found == table
    assert columns == [
        ("n", "decimal(9,2)", "<b>"),
        ("v", "varchar(5)", None),
        ("s", "struct<wing:int>", None),
        ("ds", "string", None),
    ]


@pytest.mark.parametrize(
    "path",
    ["nowhere/tables", "%25/tables", "defaul_/tables", "far.default/tables", "{}/tables/*"],
)
def test_a_name_is_no_pattern_and_a_missing_one_is_no_empty_list(api, database, path):
    assert api.get(f"databases/{database}/tables") == {"tables": []}
    api.sql("CREATE TABLE t (n INT)", database=database)
    assert api.call("GET", f"databases/{path.format(database)}").status == 404


def test_a_session_shows_its_temporary_views(api, database):
    session = api.post("sessions")["id"]
    api.sql("CREATE TEMPORARY VIEW mine AS SELECT 1 AS n", session=session)
    path = f"databases/{database}/tables"
    assert names(api.get(path, session=session)["tables"]) == ["mine"]
    assert names(api.get(f"{path}/mine", session=session)["columns"]) == ["n"]
    assert api.call("GET", f"{path}/mine").status == 404


def test_functions_come_with_their_usage(api):
    functions = {one["name"]: one for one in api.get("functions")["functions"]}
    assert sorted(functions) == sorted(name for (name,) in api.rows("SHOW FUNCTIONS"))
    assert functions["abs"]["usage"].startswith("abs(")
    assert functions["abs"]["description"] in str(api.rows("DESCRIBE FUNCTION abs"))


def test_browsing_and_choosing_a_database_leave_no_query_and_no_session(server, database):
    api = Api(server, "browser")
    api.sql("CREATE TABLE t (n INT)", database=database)
    for path in ("databases", f"databases/{database}/tables/t", "functions"):
        api.get(path)
    listed = api.get("queries", user="browser")["queries"]
    assert [query["statement"] for query in listed] == ["CREATE TABLE t (n INT)"]
    assert "browser" not in [session["user"] for session in api.get("sessions")["sessions"]]
