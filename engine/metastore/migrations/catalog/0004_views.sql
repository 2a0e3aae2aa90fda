-- What each active materialized view reads: a table's id, or its name if it is in an attached catalog.
CREATE TABLE view_sources (
    source TEXT NOT NULL,
    view_id TEXT NOT NULL REFERENCES tables (id) ON DELETE CASCADE,
    -- 1 if a commit to the source starts a refresh.
    triggers BIGINT NOT NULL,
    PRIMARY KEY (source, view_id)
);

CREATE INDEX view_sources_by_view ON view_sources (view_id);

-- The transactions that a refresh has committed.
CREATE TABLE refresh_batches (
    job_id BIGINT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    number BIGINT NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (job_id, number)
);

-- A copy of the job and its batches.
CREATE TABLE last_refreshes (
    view_id TEXT PRIMARY KEY REFERENCES tables (id) ON DELETE CASCADE,
    definition TEXT NOT NULL
);
