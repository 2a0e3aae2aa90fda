"""Looks at the queue as a client can."""

from pool.engines import process
from protocol.client import FIRST
from protocol.waiting import until

MIB = 1 << 20


def group(session, name, *users, **properties):
    """Creates a resource group for these users."""
    properties = {"cpu_weight": 1, "mem_limit": "100%"} | properties
    classifiers = ", ".join(f"(user = '{user}')" for user in users)
    listed = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    session.run(f"CREATE RESOURCE GROUP {name} TO {classifiers} WITH ({listed})")


def standing(session, operation):
    """Its state in the queue, and its place."""
    row = process(session, operation)
    return row and (row["queue_state"], row["queue_place"])


def until_standing(session, operation, state, place=None):
    until(lambda: standing(session, operation) == (state, place))
    return operation


def started(session, sql, state="running", place=None, **fields):
    return until_standing(session, session.start(sql, **fields), state, place)


def log(operation):
    return "\n".join(operation.log(2000, FIRST))


def until_logged(operation, text):
    until(lambda: text in log(operation))


def usage(session, name):
    [row] = [row for row in session.records("SHOW USAGE RESOURCE GROUPS") if row["name"] == name]
    return row
