"""Resource groups as objects of the catalog."""

import os

import pytest
from protocol.client import refused

from .grouping import BUILT_IN, PLAIN, create, drop_all, log_of, names

MEMORY = "'mem_limit' = '10%'"


@pytest.fixture(autouse=True)
def _no_groups_left(session):
    yield
    drop_all(session)


def shown(session, name):
    [record] = session.records(f"SHOW RESOURCE GROUP {name}")
    return record


def classifiers(session, name):
    """Each one's id, and the rest of its text."""
    texts = [row["classifiers"] for row in session.records(f"SHOW RESOURCE GROUP {name}")]
    return dict(text.removeprefix("(id=")[:-1].split(", ", 1) for text in texts if text)


@pytest.mark.metastore
def test_the_built_in_groups_limit_nothing_and_can_be_altered_but_not_dropped(session):
    assert session.rows("SHOW RESOURCE GROUPS ALL") == [
        (name, number, 8, 0, "100%", 0, 0, 0, 0, "100%", None)
        for number, name in enumerate(BUILT_IN, 1)
    ]
    for name in BUILT_IN:
        session.run(f"ALTER RESOURCE GROUP {name} WITH ('concurrency_limit' = '50')")
        with refused("is built in"):
            session.run(f"DROP RESOURCE GROUP IF EXISTS {name}")
        assert shown(session, name)["concurrency_limit"] == 50
        session.run(f"ALTER RESOURCE GROUP {name} WITH ('concurrency_limit' = '0')")


@pytest.mark.metastore
def test_a_group_keeps_each_property_and_alter_changes_only_those_named(session):
    session.run(
        """CREATE RESOURCE GROUP Etl TO (user = 'ann') WITH (
            "CPU_CORE_LIMIT" = "64", "mem_limit" = "7%", "spill_mem_limit_threshold" = "0.8",
            "concurrency_limit" = 3, "big_query_cpu_second_limit" = "100", "type" = "normal",
            "big_query_scan_rows_limit" = "5000000000", "big_query_mem_limit" = "1073741824")"""
    )
    before = shown(session, "etl")
    assert before == {
        "name": "etl",
        "id": before["id"],
        "cpu_weight": 64,
        "exclusive_cpu_cores": 0,
        "mem_limit": "7%",
        "big_query_cpu_second_limit": 100,
        "big_query_scan_rows_limit": 5_000_000_000,
        "big_query_mem_limit": 1 << 30,
        "concurrency_limit": 3,
        "spill_mem_limit_threshold": "80%",
        "classifiers": f"(id={before['id'] + 1}, weight=1.0, user=ann)",
    }
    session.run(
        "ALTER RESOURCE GROUP ETL WITH ('mem_limit' = '0.125', big_query_mem_limit = '2MiB')"
    )
    assert shown(session, "etl") == before | {"mem_limit": "12.5%", "big_query_mem_limit": 2 << 20}


@pytest.mark.metastore
def test_classifiers_are_added_and_dropped_by_id(session):
    every = "user = 'Ann', role = 'Ops', query_type IN ('select'), source_ip = '10.0.0.0/24'"
    create(session, "g", every, "db = 'B, skep.a'")
    create(session, "other", "user = 'bob'")
    session.run(
        "ALTER RESOURCE GROUP g ADD (query_type IN ('INSERT', 'select')), (source_ip='::1')"
    )
    own, [foreign] = classifiers(session, "g"), classifiers(session, "other")
    assert list(own.values()) == [
        "weight=5.375, user=Ann, role=ops, query_type in (SELECT), source_ip=10.0.0.0/24",
        "weight=10.0, db='a,b'",
        "weight=1.5, query_type in (SELECT, INSERT)",
        "weight=1.5, source_ip=::1/128",
    ]
    first, second, third, fourth = own
    with refused(f"g has no classifier {foreign}"):
        session.run(f"ALTER RESOURCE GROUP g DROP ({first}, {foreign})")
    session.run(f"ALTER RESOURCE GROUP g DROP ({second}, {fourth})")
    assert list(classifiers(session, "g")) == [first, third]
    session.run("ALTER RESOURCE GROUP g DROP ALL")
    assert (classifiers(session, "g"), list(classifiers(session, "other"))) == ({}, [foreign])


def test_a_classifier_warns_of_a_role_or_database_that_is_not_there(session):
    log = log_of(session, f"CREATE RESOURCE GROUP g TO (role='r', db='default,d') WITH ({PLAIN})")
    assert [line.split("there is ")[1] for line in log.split("\n") if "Warning" in line] == [
        "no role r yet",
        "no database d yet",
    ]


@pytest.mark.metastore
def test_a_group_is_made_once_and_a_later_one_of_its_name_is_another(session):
    create(session, "g", "user = 'ann'")
    first = shown(session, "g")
    with refused("Resource group g already exists"):
        create(session, "G")
    session.run(f"CREATE RESOURCE GROUP IF NOT EXISTS g TO (user = 'bob') WITH ({PLAIN})")
    assert shown(session, "g") == first
    session.run("DROP RESOURCE GROUP g", "DROP RESOURCE GROUP IF EXISTS g")
    for sql in (
        "DROP RESOURCE GROUP g",
        "SHOW RESOURCE GROUP g",
        "ALTER RESOURCE GROUP g DROP ALL",
    ):
        with refused("Resource group not found: g"):
            session.run(sql)
    create(session, "g")
    assert shown(session, "g")["id"] > first["id"]
    assert classifiers(session, "g") == {}


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ("'cpu_weight' = '1'", "needs mem_limit"),
        (MEMORY, "exactly one of cpu_weight and exclusive_cpu_cores"),
        (f"'cpu_weight' = '0', {MEMORY}", "exactly one of"),
        (f"{PLAIN}, 'exclusive_cpu_cores' = '1'", "exactly one of"),
        (f"{PLAIN}, 'cpu_core_limit' = '1'", "older name"),
        (f"{PLAIN}, 'CPU_weight' = '1'", "'cpu_weight' is given twice"),
        (f"'cpu_weight' = '1001', {MEMORY}", "cpu_weight must be a whole number from 1 to 1000"),
        (f"'cpu_weight' = '1.5', {MEMORY}", "cpu_weight must be"),
        (f"'exclusive_cpu_cores' = '-1', {MEMORY}", "exclusive_cpu_cores must be"),
        *(
            (f"'cpu_weight' = '1', 'mem_limit' = '{text}'", "mem_limit must be a percentage")
            for text in ("0%", "101%", "30", "NaN", "1GB", "")
        ),
        (f"{PLAIN}, 'spill_mem_limit_threshold' = '1.1'", "spill_mem_limit_threshold must be"),
        (f"{PLAIN}, 'concurrency_limit' = -1", "concurrency_limit must be"),
        (f"{PLAIN}, 'big_query_cpu_second_limit' = 'long'", "big_query_cpu_second_limit must be"),
        (f"{PLAIN}, 'big_query_scan_rows_limit' = '{2**63}'", "big_query_scan_rows_limit must be"),
        (f"{PLAIN}, 'big_query_mem_limit' = '-1'", "big_query_mem_limit must be"),
        (f"{PLAIN}, 'big_query_mem_limit' = '{2**63}'", "big_query_mem_limit must be"),
        (f"{PLAIN}, 'type' = 'short_query'", "Not supported: .* 'short_query'"),
        (f"{PLAIN}, 'max_cpu_cores' = '1'", "Not supported: the property 'max_cpu_cores'"),
        (f"{PLAIN}, 'concurency_limit' = '1'", "did you mean 'concurrency_limit'"),
    ],
)
def test_a_wrong_property_is_refused_by_name(session, properties, message):
    with refused(message):
        create(session, "g", "user = 'ann'", properties=properties)
    assert names(session) == BUILT_IN


@pytest.mark.parametrize(
    ("classifier", "message"),
    [
        ("", "Expected: a name"),
        ("user = 'a', user = 'b'", "two conditions on user"),
        ("user = ''", "A user's name"),
        ("role = 'a b'", "not a valid name"),
        ("query_type IN ('update')", "'select' or 'insert', not 'update'"),
        ("source_ip = '10.0.0.0/33'", "source_ip must be"),
        ("db = 'a,,b'", "db must be"),
        ("plan_cpu_cost_range = '[1, 2)'", "Not supported: the condition plan_cpu_cost_range"),
    ],
)
def test_a_wrong_classifier_is_refused_by_name(session, classifier, message):
    with refused(message):
        create(session, "g", classifier)


def test_exclusive_cores_leave_one_for_the_rest(session):
    def exclusive(count):
        return f"'exclusive_cpu_cores' = '{count}', {MEMORY}"

    with refused(r"exclusive_cpu_cores can be at most \d+") as refusal:
        create(session, "first", properties=exclusive(os.cpu_count()))
    most = int(str(refusal.value).split("at most ")[1].split(":")[0])
    create(session, "first", properties=exclusive(most))
    create(session, "second")
    with refused("at most 0"):
        session.run(f"ALTER RESOURCE GROUP second WITH ({exclusive(1)})")
    session.run(
        "ALTER RESOURCE GROUP first WITH ('cpu_weight' = '3')",
        f"ALTER RESOURCE GROUP second WITH ({exclusive(1)})",
    )
    assert [row[2:4] for row in session.rows("SHOW RESOURCE GROUPS")[2:]] == [(3, 0), (0, 1)]


def test_a_resource_may_still_be_called_group(session):
    session.run(
        "CREATE RESOURCE group PROPERTIES ('type' = 'spark')",
        "ALTER RESOURCE group SET PROPERTIES ('spark.a' = 'b')",
        "ALTER RESOURCE group SET OWNER USER bob",
    )
    create(session, "properties")
    session.run("GRANT USAGE ON RESOURCE group TO USER ann")
    session.run("GRANT USAGE ON RESOURCE GROUP properties TO USER ann")
    granted = {row[0] for row in session.rows("SHOW GRANT USER ann")}
    assert granted == {"resource:group", "resource_group:properties"}
    assert {row[0] for row in session.rows("SHOW RESOURCES")} == {"group"}
    session.run("DROP RESOURCE group;")
    assert (session.rows("SHOW RESOURCES"), names(session)) == ([], [*BUILT_IN, "properties"])


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("GLOBAL enable_query_queue_select = true", "queries always queue"),
        ("global ENABLE_GROUP_LEVEL_QUERY_QUEUE=true", "statements always queue"),
        ("GLOBAL query_queue_concurrency_limit = 8", "queue.concurrency_limit"),
        ("GLOBAL query_queue_mem_used_pct_limit = 0.8", "queue.memory_limit"),
        ("GLOBAL query_queue_max_queued_queries = 8", "queue.max_length"),
        ("@@global.query_queue_pending_timeout_second = 8", "queue.timeout"),
    ],
)
def test_a_global_queue_variable_is_refused_with_what_takes_its_place(session, assignment, message):
    with refused(f"Not supported: SET GLOBAL .*{message}"):
        session.run(f"SET {assignment}")


def test_the_place_of_execution_is_one_of_three(session):
    session.run("SET skep.execution = 'Local'")
    with refused("skep.execution must be local, cluster or auto, not 'remote'"):
        session.run("SET skep.execution=remote")
    assert session.value("SET skep.execution") == "skep.execution=local"
