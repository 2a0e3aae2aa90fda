"""Many clients and faults on one server, every answer checked. Run it with `tests/soak/run`."""
