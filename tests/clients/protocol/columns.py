"""A column of each type that can be stored."""

# Each column's name, type and value.
EVERY_TYPE = [
    ("a_boolean", "BOOLEAN", "true"),
    ("a_tinyint", "TINYINT", "-128"),
    ("a_smallint", "SMALLINT", "-32768"),
    ("an_int", "INT", "2147483647"),
    ("a_bigint", "BIGINT", "9223372036854775807"),
    ("a_float", "FLOAT", "0.1"),
    ("a_double", "DOUBLE", "-2.5E100"),
    ("a_decimal", "DECIMAL(30,4)", "12345678901234567890123456.7891"),
    ("a_string", "STRING", "'žluť 🐝'"),
    ("a_varchar", "VARCHAR(10)", "'comb'"),
    ("a_char", "CHAR(3)", "'wax'"),
    ("a_binary", "BINARY", "X'00FF80'"),
    ("a_date", "DATE", "DATE '2024-02-29'"),
    ("a_timestamp", "TIMESTAMP", "TIMESTAMP '2024-02-29 03:04:05.123456'"),
    ("an_array", "ARRAY<INT>", "array(1, NULL)"),
    ("a_map", "MAP<STRING,INT>", "map('a', 1)"),
    ("a_struct", "STRUCT<n:INT,s:STRING>", "named_struct('n', 1, 's', 'x')"),
]

# The types that only expressions have, and values that an encoding may get wrong.
EDGES = [
    "NULL",
    "''",
    "X''",
    "-0.001",
    "-99999999999999999999999999999999999999",
    "CAST('-170141183460469231731687303715884105728' AS LARGEINT)",
    "to_bitmap(1)",
    "hll_hash('a')",
    "array(to_bitmap(1))",
    "CAST('[1]' AS JSON)",
    "float('NaN')",
    "double('-Infinity')",
    "DATE '1900-01-01'",
    "DATE '9999-12-31'",
    "TIMESTAMP '0001-01-01 00:00:00'",
    "TIMESTAMP '1969-12-31 23:59:59.999999'",
    "TIMESTAMP '9999-12-31 23:59:59.000001'",
    "timestamp_seconds(1720000000)",
    "CAST('2024-02-29 03:04:05' AS TIMESTAMP WITH LOCAL TIME ZONE)",
    "INTERVAL '-1-2' YEAR TO MONTH",
    "INTERVAL '-1 02:03:04.5' DAY TO SECOND",
    "map(1, array(named_struct('t', timestamp_seconds(0), 's', '\"')))",
]
