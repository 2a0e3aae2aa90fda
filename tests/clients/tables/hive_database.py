"""A database in a Hive Metastore, filled through Hive's own Java client."""

import uuid
from pathlib import Path

SALES = {"id": "int", "item": "string"}

TEXT = {
    "input": "org.apache.hadoop.mapred.TextInputFormat",
    "output": "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
    "serde": "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
    "options": {"field.delim": ","},
}
PARQUET = {
    "input": "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
    "output": "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
    "serde": "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
    "options": {"serialization.format": "1"},
}
ORC = {
    "input": "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
    "output": "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
    "serde": "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
    "options": {"serialization.format": "1"},
}
AVRO = {
    "input": "org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat",
    "output": "org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat",
    "serde": "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
    "options": {},
}


class HiveDatabase:
    """Columns are given as a mapping from name to type."""

    def __init__(self, metastore, root, name=None):
        self.client, self._api = metastore.client, metastore.api
        self.name = name or f"db{uuid.uuid4().hex[:12]}"
        self.folder = root / self.name
        self.client.createDatabase(self._api.Database(self.name, "Bees", f"file:{self.folder}", {}))

    def create(
        self, name, columns, *, partitioned_by=None, stored=TEXT, location=None, **parameters
    ):
        """An external table."""
        table = self.describe(
            name, columns, partitioned_by, stored, {"EXTERNAL": "TRUE"} | parameters
        )
        table.getSd().setLocation(location or f"file:{self.folder / name}")
        table.setTableType("EXTERNAL_TABLE")
        self.client.createTable(table)

    def create_view(self, name, columns, text, **parameters):
        view = self.describe(name, columns, None, TEXT, parameters)
        view.setTableType("VIRTUAL_VIEW")
        view.setViewOriginalText("what the user typed")
        view.setViewExpandedText(text)
        self.client.createTable(view)

    def describe(self, name, columns, partitioned_by, stored, parameters):
        """A managed table that has not been created."""
        table = self._api.Table()
        table.setDbName(self.name)
        table.setTableName(name)
        table.setOwner("beekeeper")
        table.setTableType("MANAGED_TABLE")
        table.setSd(self._storage(self._columns(columns), stored))
        table.setPartitionKeys(self._columns(partitioned_by or {}))
        table.setParameters(parameters)
        return table

    def add_partitions(self, name, *all_values, stored=TEXT, location=None, **parameters):
        """Returns their folders, which the metastore has made."""
        storage = self._storage(self.table(name).getSd().getCols(), stored)
        storage.setLocation(location and f"file:{location}")
        new = [
            self._api.Partition(list(values), self.name, name, 0, 0, storage, parameters)
            for values in all_values
        ]
        added = self.client.add_partitions(new, False, True)
        return [Path(each.getSd().getLocation().removeprefix("file:")) for each in added]

    def table(self, name):
        return self.client.getTable(self.name, name)

    def alter(self, table):
        context = self._api.EnvironmentContext({"DO_NOT_UPDATE_STATS": "true"})
        self.client.alter_table_with_environmentContext(
            self.name, table.getTableName(), table, context
        )

    def partitions(self, name):
        """By their values."""
        found = self.client.listPartitionsByFilter(self.name, name, "", -1)
        return {tuple(partition.getValues()): partition for partition in found}

    def _columns(self, columns):
        return [
            self._api.FieldSchema(name, type_name, f"The {name}")
            for name, type_name in columns.items()
        ]

    def _storage(self, columns, stored):
        storage = self._api.StorageDescriptor()
        storage.setCols(columns)
        storage.setInputFormat(stored["input"])
        storage.setOutputFormat(stored["output"])
        storage.setSerdeInfo(self._api.SerDeInfo(None, stored["serde"], stored["options"]))
        storage.setNumBuckets(-1)
        return storage


def fill(folders):
    """Gives each partition one row, with its position as the id."""
    for number, folder in enumerate(folders):
        (folder / "000000_0").write_text(f"{number},x\n")
