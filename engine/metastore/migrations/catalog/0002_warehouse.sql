-- In both tables, revision is that of the table when the row last changed. A partition changes with its segments.
CREATE TABLE warehouse_partitions (
    table_id TEXT NOT NULL REFERENCES tables (id) ON DELETE CASCADE,
    id BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (table_id, id)
);

-- deleted is a Roaring bitmap of row numbers, in its portable form.
CREATE TABLE segments (
    table_id TEXT NOT NULL,
    partition_id BIGINT NOT NULL,
    file TEXT NOT NULL,
    revision BIGINT NOT NULL,
    definition TEXT NOT NULL,
    deleted BYTEA NOT NULL,
    PRIMARY KEY (table_id, partition_id, file),
    FOREIGN KEY (table_id, partition_id) REFERENCES warehouse_partitions (table_id, id) ON DELETE CASCADE
);

CREATE INDEX segments_by_revision ON segments (table_id, revision);

-- What running processes are doing. All times from here on are in milliseconds since 1970.
CREATE TABLE leases (
    id TEXT PRIMARY KEY,
    expires BIGINT NOT NULL,
    definition TEXT NOT NULL
);

-- The tables that may need compacting, and when to look.
CREATE TABLE compactions (
    table_id TEXT PRIMARY KEY REFERENCES tables (id) ON DELETE CASCADE,
    due BIGINT NOT NULL
);

-- Files that no table holds from this revision on. The table itself may be gone.
CREATE TABLE garbage (
    id TEXT PRIMARY KEY,
    table_id TEXT NOT NULL,
    revision BIGINT NOT NULL,
    since BIGINT NOT NULL,
    remains TEXT NOT NULL
);

CREATE TABLE labels (
    database_name TEXT NOT NULL REFERENCES databases (name) ON DELETE CASCADE,
    label TEXT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (database_name, label)
);
