"""Skep beside Spark Thrift Server, HiveServer2 and DuckDB. Run it with `tests/bench/run`."""
