-- The users who log in with a password. Others need no row. A hash is argon2's, in the PHC format.
CREATE TABLE accounts (
    name TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    password_hash TEXT NOT NULL
);

-- The groups that a directory or token gave at a user's latest login with it.
CREATE TABLE user_groups (
    user_name TEXT NOT NULL,
    source TEXT NOT NULL,
    group_name TEXT NOT NULL,
    PRIMARY KEY (user_name, source, group_name)
);

CREATE TABLE roles (
    name TEXT PRIMARY KEY
);

-- A principal is user:NAME, group:NAME or role:NAME.
CREATE TABLE role_members (
    principal TEXT NOT NULL,
    role_name TEXT NOT NULL REFERENCES roles (name) ON DELETE CASCADE,
    has_option BIGINT NOT NULL,
    grantor TEXT NOT NULL,
    granted BIGINT NOT NULL,
    PRIMARY KEY (principal, role_name)
);

-- Objects are named, since those of attached catalogs have no id. For a table or column, name is its database's.
-- Parts that an object lacks are empty.
CREATE TABLE grants (
    principal TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    table_name TEXT NOT NULL,
    column_name TEXT NOT NULL,
    privilege TEXT NOT NULL,
    grantor TEXT NOT NULL,
    has_option BIGINT NOT NULL,
    granted BIGINT NOT NULL,
    PRIMARY KEY (principal, kind, name, table_name, column_name, privilege, grantor)
);

CREATE INDEX grants_by_object ON grants (name, table_name);

INSERT INTO roles (name) VALUES ('admin'), ('public');

-- As in Hive, anyone may create a database, and tables in default.
INSERT INTO grants (principal, kind, name, table_name, column_name, privilege, grantor, has_option, granted)
VALUES ('role:public', 'server', '', '', '', 'CREATE', '', 0, 0),
       ('role:public', 'database', 'default', '', '', 'CREATE', '', 0, 0);
