"""What the benchmark learns about one server."""

from dataclasses import dataclass, field

from bench.memory import Memory


@dataclass(frozen=True)
class Comparison:
    label: str
    baseline: float
    seconds: float


@dataclass(frozen=True)
class Load:
    label: str
    duckdb: float
    seconds: float
    peak: int


@dataclass
class WarehouseFigures:
    tpch_load: float
    # By query, in the first run and the warm ones: on the Parquet files, then on warehouse tables.
    files_first: dict[int, float]
    files_warm: dict[int, float]
    tpch_first: dict[int, float]
    tpch_warm: dict[int, float]
    memory_after_tpch: Memory
    lookups: list[Comparison]
    small_inserts: list[Comparison]


@dataclass
class Figures:
    """Times are in seconds. What was not measured is None, or empty."""

    start: float | None = None
    select: float | None = None
    connect: float | None = None
    tpch_first: dict[int, float] = field(default_factory=dict)
    tpch_warm: dict[int, float] = field(default_factory=dict)
    fetch: float | None = None
    new_user: float | None = None
    # By label.
    catalog: dict[str, float] = field(default_factory=dict)
    warehouse: WarehouseFigures | None = None
    loads: list[Load] = field(default_factory=list)
    idle_worker: int | None = None
    memory_after: Memory | None = None
    memory_with_sessions: Memory | None = None
    memory_during_fetch: Memory | None = None
