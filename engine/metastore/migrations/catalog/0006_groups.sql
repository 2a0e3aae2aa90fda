-- Resource groups. The id and the name repeat those in the definition.
CREATE TABLE resource_groups (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    definition TEXT NOT NULL
);

CREATE TABLE classifiers (
    id BIGINT PRIMARY KEY,
    group_id BIGINT NOT NULL REFERENCES resource_groups (id) ON DELETE CASCADE,
    definition TEXT NOT NULL
);

-- One row. Every change to the two tables above raises the version, and both take their ids from here.
CREATE TABLE group_counters (
    version BIGINT NOT NULL,
    last_id BIGINT NOT NULL
);

INSERT INTO group_counters (version, last_id) VALUES (1, 2);

INSERT INTO resource_groups (id, name, definition) VALUES
    (1, 'default_wg', '{"id": 1, "name": "default_wg", "cpu_weight": 8, "exclusive_cpu_cores": 0,
        "mem_limit": 1.0, "spill_mem_limit_threshold": 1.0}'),
    (2, 'default_mv_wg', '{"id": 2, "name": "default_mv_wg", "cpu_weight": 8, "exclusive_cpu_cores": 0,
        "mem_limit": 1.0, "spill_mem_limit_threshold": 1.0}');
