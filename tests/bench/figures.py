"""What the benchmark learns about one server."""

from dataclasses import dataclass, field, fields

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


@dataclass(frozen=True)
class Limited:
    """Each query's time. DuckDB has None where it ran out of memory."""

    label: str
    limit: str
    unlimited: list[float]
    seconds: list[float]
    peak: int
    duckdb: list[float | None]


@dataclass(frozen=True)
class FirstAndWarm:
    first: float
    warm: float


@dataclass(frozen=True)
class Suite:
    """Times by query. One that failed has a problem and no time; a wrong answer has both."""

    first: dict[int, float]
    warm: dict[int, float]
    problems: dict[int, str]
    memory: Memory | None = None
    load: float | None = None


@dataclass(frozen=True)
class Fetch:
    """The time that a fetch took, and the processor time that each side used in it."""

    rows: int
    seconds: float
    server_cpu: float
    client_cpu: float


@dataclass(frozen=True)
class Fetches:
    first: Fetch
    warm: Fetch


@dataclass
class Figures:
    """Times are in seconds. What was not measured is None, or empty."""

    start: FirstAndWarm | None = None
    select: FirstAndWarm | None = None
    connect: FirstAndWarm | None = None
    # These three are by the row's name. Lookups are in answers a second.
    lookups: dict[str, FirstAndWarm] = field(default_factory=dict)
    fetches: dict[str, Fetches] = field(default_factory=dict)
    suites: dict[str, Suite] = field(default_factory=dict)
    # These two are by label.
    times: dict[str, float] = field(default_factory=dict)
    memory: dict[str, Memory] = field(default_factory=dict)
    warehouse_lookups: list[Comparison] = field(default_factory=list)
    small_inserts: list[Comparison] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)
    limited: list[Limited] = field(default_factory=list)
    isolation: list[Comparison] = field(default_factory=list)
    # The ratio of two groups' processor time, by the ratio of their weights.
    shares: dict[int, float] = field(default_factory=dict)
    # By what happened to an executor.
    recovery: dict[str, float] = field(default_factory=dict)
    idle_worker: int | None = None

    def add(self, other: "Figures") -> None:
        for name in (member.name for member in fields(self)):
            value = getattr(other, name)
            if isinstance(value, dict):
                getattr(self, name).update(value)
            elif isinstance(value, list):
                getattr(self, name).extend(value)
            elif value is not None:
                setattr(self, name, value)
