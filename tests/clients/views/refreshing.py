"""What the tests of refreshes share."""

import json

from protocol.waiting import until

SALES = (
    "CREATE TABLE sales (day DATE, shop INT, amount INT) DUPLICATE KEY (day) "
    "PARTITION BY RANGE (day) (START ('2025-03-01') END ('2025-03-04') EVERY (INTERVAL 1 DAY))",
    "INSERT INTO sales VALUES ('2025-03-01', 1, 1), ('2025-03-02', 1, 2), ('2025-03-03', 2, 4)",
)
DAYS = ["p20250301", "p20250302", "p20250303"]
DAILY = "SELECT day, sum(amount) AS total FROM sales GROUP BY day"
# It runs for as long as `gate` has a row.
GATED = (
    "CREATE TABLE gate (k BIGINT) DUPLICATE KEY (k)",
    "INSERT INTO gate VALUES (7)",
    "CREATE MATERIALIZED VIEW gated REFRESH DEFERRED MANUAL AS SELECT count(*) AS n "
    "FROM gate JOIN range(1000000000000000) ON k = id % 5",
)


def status(session, view):
    [found] = session.records(f"SHOW MATERIALIZED VIEWS WHERE NAME = '{view}'")
    return found


def refresh(session, view, clauses=""):
    """Returns the partitions that it has written."""
    session.run(f"REFRESH MATERIALIZED VIEW {view} {clauses} WITH SYNC MODE")
    return written(session, view)


def written(session, view):
    names = status(session, view)["last_refresh_mv_refresh_partitions"]
    return names.split(",") if names else []


def runs(session, view):
    task = status(session, view)["task_name"]
    found = session.records(
        f"SELECT * FROM information_schema.task_runs WHERE task_name = '{task}'"
    )
    for run in found:
        run["extra_message"] = json.loads(run["extra_message"])
    return sorted(found, key=lambda run: [int(part) for part in run["query_id"].split("-")])


def states(session, view):
    return [run["state"] for run in runs(session, view)]


def until_settled(session, view):
    until(lambda: not {"PENDING", "RUNNING"} & set(states(session, view)))


def total(session, view):
    return session.value(f"SELECT sum(total) FROM {view}")
