"""Reads what a gateway tells of its statements."""

import uuid

from prometheus_client.openmetrics.parser import text_string_to_metric_families


def id_of(operation):
    return str(uuid.UUID(bytes=operation.handle.operationId.guid))


def ran(session, sql, **fields):
    """Runs a statement to its end, which may be a failure, closes it, and gives its id."""
    operation = session.start(sql, **fields)
    if not operation.wait().errorMessage:
        operation.rows()
    operation.close()
    return id_of(operation)


def listed(api, field="id", **parameters):
    return [query[field] for query in api.get("queries", **parameters)["queries"]]


def operators(plan):
    """Each before its inputs."""
    return [plan, *(one for child in plan["children"] for one in operators(child))]


def scrape(api):
    """Each figure by its name and its labels' values, as in `figures["skep_jobs load waiting"]`."""
    families = text_string_to_metric_families(api.get("/metrics"))
    return {
        " ".join([sample.name, *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }
