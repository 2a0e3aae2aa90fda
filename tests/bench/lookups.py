"""Many clients at once, each asking for one random row of TPC-H's `customer` after another."""

from contextlib import ExitStack

from bench.figures import FirstAndWarm
from bench.options import Options
from peers import duck, jdbc, tpch
from peers.answers import difference
from peers.server import Server

CLIENTS = 16
COLUMNS = "c_name, c_phone, c_acctbal"
# In the one spelling that Skep, Spark and Hive share.
ATTACH = (
    "CREATE EXTERNAL TABLE customer (c_custkey BIGINT, c_name STRING, c_address STRING, "
    "c_nationkey BIGINT, c_phone STRING, c_acctbal DECIMAL(15, 2), c_mktsegment STRING, "
    "c_comment STRING) STORED AS PARQUET LOCATION '{folder}/customer'"
)
COPY = [
    "CREATE TABLE by_key PRIMARY KEY (c_custkey) DISTRIBUTED BY HASH (c_custkey) "
    "AS SELECT * FROM customer",
    "ALTER TABLE by_key COMPACT",
]


def measure(client: jdbc.Client, server: Server, options: Options, *, keyed: bool) -> FirstAndWarm:
    """Answers a second: from the Parquet file, or if `keyed` from a PRIMARY KEY table."""
    folder = tpch.dataset(options.scale).folder
    with duck.over_parquet(folder) as database:
        rows = database.execute(f"SELECT c_custkey, {COLUMNS} FROM customer").fetchall()
    expected = {key: values for key, *values in rows}
    prefix = f"SELECT {COLUMNS} FROM {'by_key' if keyed else 'customer'} WHERE c_custkey = "

    with ExitStack() as stack:
        sessions = [stack.enter_context(client.connect(server.url())) for _ in range(CLIENTS)]
        for statement in [ATTACH.format(folder=folder), *(COPY if keyed else [])]:
            sessions[0].query(statement)

        def rate(seconds: float) -> float:
            done = client.look_up(sessions, prefix, len(expected), seconds)
            for key, answer in done.answers:
                if problem := difference(answer, [expected[key]]):
                    raise AssertionError(f"the lookup of {key}: {problem}")
            return len(done.answers) / done.seconds

        first = rate(options.window)
        # The first window is part of the warm-up.
        if options.warm_up > options.window:
            rate(options.warm_up - options.window)
        return FirstAndWarm(first, rate(options.window))
