"""Each kind of statement and each metadata call, as a stranger and then with just the right."""

import re
from pathlib import Path

import pytest
from loads.loading import finished

from ..conftest import ADMIN
from .kinds import CALLS, ENUMS, KINDS, Hidden, Open, Refused

SOURCE = Path(__file__).parents[4]


def cases(kind):
    return [
        pytest.param(case, id=f"{name}-{number}")
        for name, all_cases in KINDS.items()
        for number, case in enumerate(all_cases)
        if isinstance(case, kind)
    ]


def test_every_kind_of_statement_has_a_row():
    variants = set()
    for enum, (file, _) in ENUMS.items():
        text = (SOURCE / "engine/dialect/src" / file).read_text()
        body = re.search(rf"^pub enum {enum.split('::')[-1]} \{{(.*?)^\}}", text, re.S | re.M)[1]
        variants |= {f"{enum}::{name}" for name in re.findall(r"^    ([A-Z]\w*)", body, re.M)}
    assert variants - {holder for _, holder in ENUMS.values()} == set(KINDS)
    assert all(KINDS.values())


def test_every_metadata_call_has_a_row():
    idl = (SOURCE / "idl/TCLIService.thrift").read_text()
    replies = re.findall(r"struct T(Get\w+)Resp \{([^}]*)\}", idl)
    assert {call for call, fields in replies if "TOperationHandle" in fields} == set(CALLS)


def state(apiary):
    """All that the admin can see of the database, and the files in its folder."""
    listings = ["SHOW DATABASES", "SHOW RESOURCES", "SHOW ROLES", "SHOW USERS", "SHOW GRANT ON ALL"]
    listings += [
        "SHOW RESOURCE GROUPS ALL",
        "DESCRIBE DATABASE {db}",
        "SHOW LOAD FROM {db}",
        "SHOW MATERIALIZED VIEWS FROM {db}",
    ]
    for (table,) in apiary.rows(ADMIN, "SHOW TABLES IN {db}"):
        listings += [f"DESCRIBE FORMATTED {{db}}.{table}", f"SELECT * FROM {{db}}.{table}"]
    return [sorted(apiary.rows(ADMIN, sql), key=str) for sql in listings], {
        *apiary.folder.rglob("*")
    }


@pytest.mark.parametrize("case", cases(Refused))
def test_a_statement_needs_each_of_its_rights_and_no_other(apiary, case):
    apiary.run(ADMIN, *case.given)
    apiary.fill(" ".join((case.sql, *case.rights)))
    before = state(apiary)
    apiary.refuses("bob", case.sql)
    assert state(apiary) == before

    if not case.rights:
        if "GRANT" not in case.sql:
            apiary.grant("ALL ON DATABASE {db}")
            apiary.refuses("bob", case.sql)
        if case.allowed:
            apiary.run(case.allowed, case.sql)
        return
    apiary.grant(*case.rights)
    for right in case.rights:
        apiary.revoke(right)
        apiary.refuses("bob", case.sql)
        apiary.grant(right)
    if case.sql.startswith("LOAD LABEL"):
        finished(apiary.sessions["bob"], apiary.fill(case.sql))
    else:
        apiary.run("bob", case.sql)


@pytest.mark.parametrize("case", cases(Hidden))
def test_a_listing_shows_only_what_the_user_has_a_right_on(apiary, case):
    apiary.run(ADMIN, *case.given)
    secret, _ = apiary.fill(case.secret), apiary.fill(" ".join(case.rights))
    assert secret not in apiary.text("bob", case.sql)
    apiary.grant(*case.rights)
    assert secret in apiary.text("bob" if case.rights else case.allowed, case.sql)


@pytest.mark.parametrize("case", cases(Open))
def test_a_statement_that_touches_nothing_of_another_needs_no_right(apiary, case):
    apiary.run("bob", case.sql)


@pytest.mark.parametrize("call", CALLS)
def test_a_metadata_call_shows_only_what_the_user_has_a_right_on(apiary, call):
    fields, secret = CALLS[call]
    apiary.fill("{cells}")

    def answer(user):
        filled = {name: apiary.fill(value) for name, value in fields.items()}
        return str(apiary.sessions[user].operation(call, **filled).rows())

    assert apiary.database not in answer("bob")
    if secret is None:
        assert answer("bob") == answer(ADMIN)
    else:
        apiary.grant("SELECT ON TABLE {cells}")
        assert apiary.fill(secret) in answer("bob")


def test_no_view_of_information_schema_shows_a_stranger_anything_of_a_database(apiary):
    (apiary.folder / "drop" / "rows.csv").write_text("3,lime\nnone,lime\n")
    apiary.fill("{peephole}")
    apiary.run("alice", "REFRESH MATERIALIZED VIEW {tally} WITH SYNC MODE")
    sql = (
        "LOAD LABEL {db}.harvest (DATA INFILE ('{folder}/drop/rows.csv') INTO TABLE cells "
        "COLUMNS TERMINATED BY ',') WITH BROKER PROPERTIES ('max_filter_ratio' = '0.5')"
    )
    finished(apiary.sessions["alice"], apiary.fill(sql))
    views = [name for (name,) in apiary.rows("bob", "SHOW TABLES IN information_schema")]
    assert len(views) >= 8
    for view in views:
        sql = f"SELECT * FROM information_schema.{view}"
        seen = {
            user for user in (ADMIN, "alice", "bob") if apiary.database in apiary.text(user, sql)
        }
        assert seen == {ADMIN, "alice"}, view
