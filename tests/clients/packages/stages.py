"""What each page's SQL examples take for granted. A page that needs nothing is not here."""

import gzip


def bitmaps(session, _):
    session.run("CREATE TABLE visits AS SELECT '2025-03-14' AS day, 7 AS user_id")


def grants(session, _):
    session.run(
        "CREATE DATABASE sales",
        "CREATE DATABASE crm",
        "CREATE TABLE crm.customers (id BIGINT, name STRING, city STRING)",
    )


def load_files(session, s3):
    session.run(
        "CREATE DATABASE shop",
        "CREATE TABLE shop.sales (id BIGINT, name STRING, price DOUBLE, day DATE) "
        "DUPLICATE KEY (id)",
    )
    lines = b'id,name,price\n1,"Honey, clear",9.50\n'
    s3.write("sales/day=2025-03-14/0.csv.gz", gzip.compress(lines))


def loads(session, s3):
    shown = "CASE WHEN id = 17 THEN 'n/a' ELSE CAST(id AS STRING) END"
    session.run(
        "CREATE DATABASE mart",
        "CREATE TABLE mart.views (device STRING, shown BIGINT, ds DATE) DUPLICATE KEY (device)",
        f"CREATE TABLE made USING orc LOCATION '{s3.uri}/made' AS "
        f"SELECT 'Phone' AS device, {shown} AS shown FROM range(1, 201) ORDER BY id",
    )
    [file] = s3.files("made")
    s3.write("views/ds=2025-03-14/000000_0", s3.read(f"made/{file}"))


def materialized_views(session, _):
    _by_day(session, "orders", "total")


def migrating(session, s3):
    location = f"{s3.uri}/clicks/day=2025-03-14"
    session.run(f"CREATE TABLE made USING parquet LOCATION '{location}' AS SELECT 1 AS id")


def places(session, _):
    session.run(
        "CREATE TABLE targets AS SELECT 'north' AS region, 100 AS target",
        "CREATE TABLE corrections AS SELECT 9 AS id, DATE '2024-03-02' AS day, 'north' AS region, "
        "4.50 AS total, '2024-03-02' AS dt",
    )


def security(session, _):
    session.run("CREATE DATABASE sales", "CREATE TABLE sales.orders (id BIGINT)")


def view_rewriting(session, _):
    _by_day(session, "sales", "qty")


def _by_day(session, table, measure):
    session.run(
        f"CREATE TABLE {table} (day DATE, shop STRING, {measure} BIGINT) DUPLICATE KEY (day) "
        "PARTITION BY date_trunc('day', day)",
        f"INSERT INTO {table} VALUES ('2025-03-14', 'north', 3), ('2025-03-15', 'south', 4)",
    )


STAGES = {
    "bitmaps": bitmaps,
    "grants": grants,
    "load-files": load_files,
    "loads": loads,
    "materialized-views": materialized_views,
    "migrating": migrating,
    "places": places,
    "security": security,
    "view-rewriting": view_rewriting,
}
