"""Measures one server after the other, never two at once, and prints the report."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from bench import chart, conditions, measure, options, report, results
from bench.options import Options
from bench.results import Results
from bench.targets import targets
from peers import hiveserver2, skep, spark

CHECKOUT = Path(__file__).parents[2]


def main() -> None:
    chosen = options.parse()
    known = earlier_results(chosen)
    wrong = False
    for server in [] if chosen.render else filter(chosen.rows_of, chosen.servers):
        software, rows = prepare(server, chosen)
        for row, figures in rows:
            known.put(server, row, conditions.entry(figures, row, software, chosen))
            if chosen.results:
                results.save(known, chosen.results)
            wrong |= any(suite.problems for suite in figures.suites.values())
    print(report.render(known))
    if chosen.chart:
        chosen.chart.write_text(chart.render(targets(known)), encoding="utf-8")
    if wrong:
        sys.exit("Some queries failed or gave a wrong answer; the report lists them.")


def earlier_results(chosen: Options) -> Results:
    if not chosen.results:
        return Results(chosen.scale, chosen.driver)
    if not chosen.results.exists():
        # A file that cannot be written should stop the run before anything is measured.
        results.save(Results(chosen.scale, chosen.driver), chosen.results)
    known = results.load(chosen.results)
    if not chosen.render and (known.scale, known.driver) != (chosen.scale, chosen.driver):
        sys.exit(
            f"{chosen.results} was measured with --scale {known.scale:g} --driver {known.driver};"
            " give the same, or another file."
        )
    return known


def prepare(server: str, chosen: Options) -> tuple[str, measure.Measured]:
    """Builds or installs a server. Gives its description, and its rows as they are measured."""
    if server == "skep":
        binary = chosen.skep_bin or build_release()
        rows = measure.of_server(server, partial(skep.serve, binary), chosen, binary)
        return conditions.skep_software(binary), rows
    if server == "spark":
        rows = measure.of_server(server, spark.serve, chosen)
    elif server == "hive":
        hiveserver2.install()
        rows = measure.of_server(server, hiveserver2.serve, chosen)
    else:
        rows = measure.of_duckdb(chosen)
    return conditions.peer_software(server), rows


def build_release() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=CHECKOUT, check=True)
    return CHECKOUT / os.environ["CARGO_TARGET_DIR"] / "release/skep"


if __name__ == "__main__":
    main()
