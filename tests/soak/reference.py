"""Queries on TPC-H, as Parquet files and as warehouse tables, with DuckDB's answers."""

from dataclasses import dataclass
from random import Random

from peers import duck, tpch
from peers.answers import Rows, difference
from soak.link import Link

SCALE = 0.01
PARQUET, WAREHOUSE = "tpch_parquet", "tpch_warehouse"
# Together about 2.3 MB, of which a spool keeps 1 MiB in memory.
LARGE_ROWS, LARGE_REPEATS = 4000, 12

_ORDERS = "SELECT o_orderkey, o_custkey, o_totalprice, o_orderdate, o_comment FROM orders"
_SPENDING = (
    "SELECT c_custkey, n_name, count(*), sum(l_extendedprice) FROM customer "
    "JOIN nation ON c_nationkey = n_nationkey JOIN orders ON o_custkey = c_custkey "
    "JOIN lineitem ON l_orderkey = o_orderkey {} GROUP BY c_custkey, n_name"
)


class WrongAnswerError(Exception):
    pass


@dataclass(frozen=True)
class Question:
    sql: str
    answer: Rows

    def check(self, rows: Rows) -> None:
        if problem := difference(rows, self.answer):
            raise WrongAnswerError(problem)


class Reference:
    def __init__(self) -> None:
        self._data = tpch.dataset(SCALE)
        self._tpch = [Question(sql, self._data.answers[n]) for n, sql in self._data.queries.items()]
        with duck.connect() as database:
            for table in tpch.TABLES:
                database.read_parquet(f"{self._data.folder / table}/*.parquet").create_view(table)
            self._orders = database.execute(f"{_ORDERS} ORDER BY 1").fetchall()
            self._spending = database.execute(f"{_SPENDING.format('')} ORDER BY 1").fetchall()

    def create(self, link: Link) -> None:
        for database, statements in [
            (PARQUET, self._data.attach_statements()),
            (WAREHOUSE, self._data.warehouse_statements(PARQUET)),
        ]:
            link.rows(f"CREATE DATABASE {database}")
            for sql in statements:
                link.rows(sql, database)

    def lookup(self, random: Random) -> Question:
        order = random.choice(self._orders)
        return Question(f"{_ORDERS} WHERE o_orderkey = {order[0]}", [order])

    def join(self, random: Random) -> Question:
        customer = random.choice(self._spending)
        return Question(_SPENDING.format(f"WHERE c_custkey = {customer[0]}"), [customer])

    def tpch(self, random: Random) -> Question:
        return random.choice(self._tpch)

    def large(self, random: Random) -> Question:
        first = random.randrange(len(self._orders) - LARGE_ROWS)
        orders = self._orders[first : first + LARGE_ROWS]
        return Question(
            f"SELECT o_orderkey, repeat(o_comment, {LARGE_REPEATS}) FROM orders "
            f"WHERE o_orderkey BETWEEN {orders[0][0]} AND {orders[-1][0]} ORDER BY 1",
            [(key, comment * LARGE_REPEATS) for key, *_, comment in orders],
        )
