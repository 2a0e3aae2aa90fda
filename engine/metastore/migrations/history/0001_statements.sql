-- The statements that have ended. Times are in microseconds since 1970. account is the id of the user's password
-- account, or empty. summary and details are JSON, and only the second is large.
CREATE TABLE history (
    id TEXT PRIMARY KEY,
    created BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    user_name TEXT NOT NULL,
    account TEXT NOT NULL,
    statement TEXT NOT NULL,
    summary TEXT NOT NULL,
    details TEXT NOT NULL
);

CREATE INDEX history_by_start ON history (created, id);
CREATE INDEX history_by_end ON history (ended);
