-- A job is its definition. The other columns repeat what queries need of it.
CREATE TABLE jobs (
    id BIGINT PRIMARY KEY,
    kind TEXT NOT NULL,
    database_name TEXT NOT NULL REFERENCES databases (name) ON DELETE CASCADE,
    name TEXT NOT NULL,
    lane TEXT NOT NULL,
    width BIGINT NOT NULL,
    priority BIGINT NOT NULL,
    due BIGINT NOT NULL,
    -- When it times out, or its lease does.
    alarm BIGINT NOT NULL,
    holder TEXT,
    ended BIGINT,
    definition TEXT NOT NULL
);

CREATE INDEX jobs_by_name ON jobs (database_name, name);
CREATE INDEX jobs_by_end ON jobs (database_name, kind, ended);
CREATE INDEX open_jobs_by_alarm ON jobs (alarm) WHERE ended IS NULL;
CREATE INDEX open_jobs_by_due ON jobs (due) WHERE ended IS NULL;
CREATE INDEX waiting_jobs ON jobs (priority DESC, id, lane, kind) WHERE ended IS NULL AND holder IS NULL;
CREATE INDEX running_jobs ON jobs (holder) WHERE holder IS NOT NULL;

-- A label is now held by a job, which for an INSERT has ended from the start.
INSERT INTO jobs (id, kind, database_name, name, lane, width, priority, due, alarm, ended, definition)
SELECT row_number() OVER (ORDER BY expires), 'insert', database_name, label, '', 1, 2, 0, 0, expires - 259200000,
    '{"kind": "insert", "stage": "finished", "database": "' || database_name || '", "name": "' || label
        || '", "created": ' || (expires - 259200000) || ', "ended": ' || (expires - 259200000) || '}'
FROM labels;

DROP TABLE labels;

CREATE TABLE last_job (id BIGINT NOT NULL);

INSERT INTO last_job (id) SELECT count(*) FROM jobs;

-- The rows that a load has rejected, or in which it has made a value NULL.
CREATE TABLE remarks (
    job_id BIGINT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    definition TEXT NOT NULL
);

CREATE INDEX remarks_by_job ON remarks (job_id);

-- The numbers that bitmap_dict has given out.
CREATE TABLE dictionaries (
    table_id TEXT NOT NULL REFERENCES tables (id) ON DELETE CASCADE,
    column_id BIGINT NOT NULL,
    value BYTEA NOT NULL,
    id BIGINT NOT NULL,
    PRIMARY KEY (table_id, column_id, value),
    UNIQUE (table_id, column_id, id)
);

CREATE TABLE resources (
    name TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);
