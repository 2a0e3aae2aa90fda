"""Every row that has been measured, and the file that keeps them from one run to the next."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from bench.figures import Figures
from bench.options import ROWS


@dataclass(frozen=True)
class Entry:
    """One row of one server, with what it was measured on."""

    figures: Figures
    taken: str
    software: str
    machine: str
    method: str


@dataclass
class Results:
    """Rows can be compared only at one scale and through one driver, so a file has one of each."""

    scale: float
    driver: str
    # By server, and then by row.
    entries: dict[str, dict[str, Entry]] = field(default_factory=dict)

    def put(self, server: str, row: str, entry: Entry) -> None:
        rows = self.entries.get(server, {}) | {row: entry}
        self.entries[server] = {name: rows[name] for name in ROWS if name in rows}

    def figures(self, server: str) -> Figures:
        merged = Figures()
        for entry in self.entries.get(server, {}).values():
            merged.add(entry.figures)
        return merged


_JSON = TypeAdapter(Results)


def load(file: Path) -> Results:
    return _JSON.validate_json(file.read_bytes())


def save(results: Results, file: Path) -> None:
    # Renamed into place, so that a crash leaves the file whole.
    staged = file.with_name(f"{file.name}.new")
    staged.write_bytes(_JSON.dump_json(results, indent=1, exclude_defaults=True))
    staged.replace(file)
