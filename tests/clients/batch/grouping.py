"""Makes resource groups, and tells which one a statement or job has run in."""

import re

from protocol.waiting import until

PLAIN = "'cpu_weight' = '2', 'mem_limit' = '50%'"
BUILT_IN = ["default_wg", "default_mv_wg"]


def create(session, name, *classifiers, properties=PLAIN):
    to = "TO " + ", ".join(f"({one})" for one in classifiers) if classifiers else ""
    session.run(f"CREATE RESOURCE GROUP {name} {to} WITH ({properties})")


def names(session, sql="SHOW RESOURCE GROUPS ALL"):
    return list(dict.fromkeys(name for name, *_ in session.rows(sql)))


def drop_all(session):
    session.run(*(f"DROP RESOURCE GROUP {name}" for name in names(session) if name not in BUILT_IN))


def log_of(session, sql):
    operation = session.execute(sql)
    log = "\n".join(operation.log())
    operation.close()
    return log


def group_of(session, sql="SELECT 1"):
    found = re.findall(r"Running in the resource group (\w+)", log_of(session, sql))
    assert len(found) <= 1
    return found[0] if found else "default_wg"


def group_of_job(server, start):
    """`start` has one job run, whose group the server's log then gives."""

    def logged():
        return re.findall(r"Job \d+ has the resource group (\w+)", server.log.read_text())

    before = len(logged())
    start()
    [group] = until(lambda: logged()[before:])
    return group
