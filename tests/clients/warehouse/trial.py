"""Makes each change both to a server's table and to the model, and compares their reads."""

import zlib
from collections import Counter

from .cluster import is_compacted
from .model import AGGREGATIONS, EVERYTHING, Column, names

# A larger result is compared by a checksum of its rows, since fetching it is slow.
FETCHED_ROWS = 1500


class Trial:
    """`size` is the number of rows in a computed load. `other` is for joins and swaps."""

    def __init__(self, session, random, table, other, size):
        self.session, self.random, self.size = session, random, size
        self.table, self.other, self.spare_names = table, other, ["x", "y"]
        self.run(table.creation, other.creation)
        for one in (table, other):
            source, rows = one.computed_rows(one.partitions, 60)
            self.run(f"INSERT INTO {one.name} {source}")
            one.add(rows)

    def run(self, *statements):
        for sql in statements:
            # The history of a trial that fails.
            print(f"{sql};")
            self.session.run(sql)

    def some_partitions(self):
        existing = [one for one in self.table.partitions if one in self.table.existing]
        return self.random.sample(existing, self.random.randint(1, 2))

    def new_rows(self, partitions):
        if self.random.random() < 0.5:
            return self.table.listed_rows(partitions)
        return self.table.computed_rows(partitions, self.size)

    def minority(self, columns):
        """A predicate that, if it can be found, holds for some rows and leaves most."""
        rows = self.table.rows
        for _ in range(20):
            predicate = self.table.predicate(columns)
            if 0 < len(predicate.filter(rows)) <= len(rows) / 2:
                break
        return predicate

    def insert_values(self):
        source, rows = self.table.listed_rows(self.table.partitions)
        self.run(f"INSERT INTO {self.table.name} {source}")
        self.table.add(rows)

    def insert_query(self, partitions=None):
        source, rows = self.table.computed_rows(partitions or self.table.partitions, self.size)
        self.run(f"INSERT INTO {self.table.name} {source}")
        self.table.add(rows)

    def insert_into_one_tablet(self):
        self.insert_query(self.table.partitions[:1])

    def insert_own_rows(self):
        table, where = self.table, self.minority(self.table.comparable)
        self.run(f"INSERT INTO {table.name} SELECT * FROM {table.name} WHERE {where.sql}")
        table.add(where.filter(table.rows))

    def delete(self):
        table = self.table
        where = self.minority(
            table.key if table.model in ("AGGREGATE", "UNIQUE") else table.comparable
        )
        self.run(f"DELETE FROM {table.name} WHERE {where.sql}")
        table.rows = [row for row in table.rows if not where.test(row)]

    def update(self):
        table, where = self.table, self.minority(self.table.comparable)
        if table.model != "PRIMARY":
            self.insert_values()
            return
        counted = self.random.choice([one for one in table.values if "INT" in one.type])
        assigned = self.random.choice([one for one in table.values if one is not counted])
        value = assigned.value(self.random.randrange(100))
        self.run(
            f"UPDATE {table.name} SET {counted.name} = {counted.name} + 3, "
            f"{assigned.name} = {assigned.literal(value)} WHERE {where.sql}"
        )
        for row in where.filter(table.rows):
            row[counted], row[assigned] = None if row[counted] is None else row[counted] + 3, value

    def overwrite(self):
        source, rows = self.table.computed_rows(self.some_partitions(), self.size)
        self.run(f"INSERT OVERWRITE {self.table.name} {source}")
        self.table.rows = self.table.merged(rows)

    def overwrite_with_own_rows(self):
        table, where = self.table, self.minority(self.table.comparable)
        self.run(
            f"INSERT OVERWRITE {table.name} SELECT * FROM {table.name} "
            f"WHERE ({where.sql}) IS NOT TRUE"
        )
        table.rows = [row for row in table.rows if not where.test(row)]

    def overwrite_named(self):
        table, partitions = self.table, self.some_partitions()
        # A second partition gets no rows, and so ends up empty.
        source, rows = self.new_rows(partitions[:1])
        self.run(f"INSERT OVERWRITE {table.name} PARTITION ({names(partitions)}) {source}")
        table.empty(partitions)
        table.add(rows)

    def overwrite_dynamic(self):
        table = self.table
        source, rows = self.new_rows(self.random.sample(table.partitions, 2))
        self.run(
            "SET dynamic_overwrite = true",
            f"INSERT OVERWRITE {table.name} {source}",
            "SET dynamic_overwrite = false",
        )
        table.empty(table.holding(rows))
        table.add(rows)

    def replace_partition(self):
        table, alter = self.table, f"ALTER TABLE {self.table.name}"
        declared = [one for one in table.partitions if one.bounds and one in table.existing]
        partition, staged = self.random.choice(declared), []
        self.run(f"{alter} ADD TEMPORARY PARTITION staged VALUES {partition.bounds}")
        for _ in range(2):
            source, rows = self.new_rows([partition])
            self.run(f"INSERT INTO {table.name} TEMPORARY PARTITION (staged) {source}")
            staged = table.merged(staged + rows)
        self.compare(f"{table.name} TEMPORARY PARTITION (staged)", table.columns, staged)
        self.read_all()
        self.run(f"{alter} REPLACE PARTITION ({partition.name}) WITH TEMPORARY PARTITION (staged)")
        table.empty([partition])
        table.add(staged)

    def drop_partition(self):
        table, partition = self.table, self.some_partitions()[0]
        self.run(f"ALTER TABLE {table.name} DROP PARTITION {partition.name}")
        table.empty([partition])
        if table.makes_partitions:
            self.read_all()
        else:
            self.run(
                f"ALTER TABLE {table.name} ADD PARTITION {partition.name} VALUES {partition.bounds}"
            )
        source, rows = table.listed_rows([partition])
        self.run(f"INSERT INTO {table.name} {source}")
        table.add(rows)

    def truncate_partitions(self):
        partitions = self.some_partitions()
        self.run(f"TRUNCATE TABLE {self.table.name} PARTITION ({names(partitions)})")
        self.table.empty(partitions)

    def truncate(self):
        self.run(f"TRUNCATE TABLE {self.table.name}")
        self.table.rows = []
        self.read_all()
        self.insert_query()

    def swap(self):
        table, other = self.table, self.other
        self.run(f"ALTER TABLE {table.name} SWAP WITH {other.name}")
        table.name, other.name = other.name, table.name
        self.compare(other.name, other.columns, other.rows)

    def unused_name(self):
        """The name that was given up last, whose old values must not come back."""
        return self.spare_names.pop() if self.spare_names else f"c{self.random.getrandbits(30)}"

    def add_column(self):
        table, random = self.table, self.random
        aggregation = random.choice(list(AGGREGATIONS)[:-1]) if table.model == "AGGREGATE" else ""
        default = random.choice([None, 0 if aggregation == "SUM" else 11])
        column = Column(self.unused_name(), "BIGINT", aggregation, default)
        after = random.choice(table.columns[2:])
        self.run(f"ALTER TABLE {table.name} ADD COLUMN {column.declaration()} AFTER {after.name}")
        table.columns.insert(table.columns.index(after) + 1, column)
        for row in table.rows:
            row[column] = default

    def drop_column(self):
        table = self.table
        column = self.random.choice([one for one in table.columns if one not in table.fixed])
        self.run(f"ALTER TABLE {table.name} DROP COLUMN {column.name}")
        table.columns.remove(column)
        self.spare_names.append(column.name)

    def rename_column(self):
        column, name = self.random.choice(self.table.columns), self.unused_name()
        self.run(f"ALTER TABLE {self.table.name} RENAME COLUMN {column.name} TO {name}")
        self.spare_names.append(column.name)
        column.name = name

    def compact_part(self):
        depth = self.random.choice(["BASE", "CUMULATIVE"])
        partition = self.random.choice(["", self.some_partitions()[0].name])
        self.run(f"ALTER TABLE {self.table.name} {depth} COMPACT {partition}")

    def compact(self):
        self.run(f"ALTER TABLE {self.table.name} COMPACT")
        assert is_compacted(self.session, self.table.name)

    def compare(self, source, columns, rows):
        expected = [tuple(one.shown(row[one]) for one in columns) for row in rows]
        selected = [column.selected() for column in columns]
        if len(rows) > FETCHED_ROWS:
            texts = ", ".join(f"coalesce(cast({one} AS STRING), 'None')" for one in selected)
            sql = f"SELECT count(*), sum(crc32(concat_ws('|', {texts}))) FROM {source}"
            checksum = sum(zlib.crc32("|".join(map(str, row)).encode()) for row in expected)
            if self.session.rows(sql) == [(len(rows), checksum)]:
                return
            self.expect(f"SELECT {', '.join(selected)} FROM {source}", expected)
            raise AssertionError(f"The rows are right, but not their checksum: {sql}")
        self.expect(f"SELECT {', '.join(selected)} FROM {source}", expected)

    def expect(self, sql, rows):
        found, expected = Counter(self.session.rows(sql)), Counter(rows)
        surplus, missing = list(found - expected)[:5], list(expected - found)[:5]
        assert (surplus, missing) == ([], []), sql

    def any_predicate(self):
        table = self.table
        if table.rows and self.random.random() < 0.3:
            return table.point()
        return table.predicate(table.comparable + table.key)

    def read_all(self):
        self.compare(self.table.name, self.table.columns, self.table.rows)

    def read_filtered(self):
        table, where = self.table, self.any_predicate()
        columns = self.random.sample(table.columns, self.random.randint(1, 4))
        self.compare(f"{table.name} WHERE {where.sql}", columns, where.filter(table.rows))

    def read_partitions(self):
        table, partitions, where = self.table, self.some_partitions(), self.any_predicate()
        source = f"{table.name} PARTITION ({names(partitions)}) WHERE {where.sql}"
        self.compare(source, table.columns, where.filter(table.within(partitions)))

    def read_count(self):
        table = self.table
        where = self.random.choice([EVERYTHING, table.comparison(table.p), self.any_predicate()])
        count = len(where.filter(table.rows))
        self.expect(f"SELECT count(*) FROM {table.name} WHERE {where.sql}", [(count,)])

    def read_extremes(self):
        table, column = self.table, self.random.choice(self.table.comparable)
        values = [row[column] for row in table.rows if row[column] is not None]
        self.expect(
            f"SELECT min({column.name}), max({column.name}), count({column.name}) "
            f"FROM {table.name}",
            [(min(values, default=None), max(values, default=None), len(values))],
        )

    def read_first(self):
        table, random = self.table, self.random
        where, limit = random.choice([EVERYTHING, self.any_predicate()]), random.randint(1, 30)
        columns = random.choice([table.key, random.sample(table.comparable, 2)])
        is_descending = random.random() < 0.5
        order = ", ".join(one.name + " DESC" * is_descending for one in columns)
        rows = [tuple(row[one] for one in columns) for row in where.filter(table.rows)]
        rows.sort(key=lambda row: [(one is not None, one) for one in row], reverse=is_descending)
        sql = (
            f"SELECT {names(columns)} FROM {table.name} WHERE {where.sql} "
            f"ORDER BY {order} LIMIT {limit}"
        )
        assert self.session.rows(sql) == rows[:limit], sql

    def read_joined(self):
        """The other table's keys become a filter on the scan, even of a value column."""
        table, other, random = self.table, self.other, self.random
        column = random.choice([table.k, *(one for one in table.comparable if "INT" in one.type)])
        where, join = other.predicate(other.comparable), random.choice(["JOIN", "RIGHT JOIN"])
        sign = random.choice(["=", "=", "<=>"])
        groups = {}
        for row in table.rows:
            groups.setdefault(row[column], []).append(row[table.g])
        expected = Counter()
        for row in where.filter(other.rows):
            k = row[other.k]
            unmatched = [None] * (join != "JOIN")
            matches = groups.get(k) if sign == "<=>" or k is not None else None
            expected.update((k, g) for g in matches or unmatched)
        self.expect(
            f"SELECT o.wanted, t.{table.g.name}, count(*) FROM {table.name} t {join} "
            f"(SELECT k AS wanted FROM {other.name} WHERE {where.sql}) o "
            f"ON t.{column.name} {sign} o.wanted GROUP BY 1, 2",
            [(*group, count) for group, count in expected.items()],
        )
