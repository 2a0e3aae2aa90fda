"""Measures one server after the other, never both at once, and prints the report."""

import os
import subprocess
from functools import partial
from pathlib import Path

from bench import loads, options, report
from bench.figures import Figures
from bench.measure import measure
from peers import skep, spark

CHECKOUT = Path(__file__).parents[2]


def main() -> None:
    chosen = options.parse()
    skep_figures, spark_figures = Figures(), Figures()
    binary = None
    if "skep" in chosen.servers:
        binary = chosen.skep_bin or build_release()
        skep_figures = measure("skep", partial(skep.serve, binary), chosen)
        if "load" in chosen.rows:
            skep_figures.loads = list(loads.measure(binary, chosen))
    if "spark" in chosen.servers:
        spark_figures = measure("spark", spark.serve, chosen)
    print(report.render(spark_figures, skep_figures, chosen, binary))


def build_release() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=CHECKOUT, check=True)
    return CHECKOUT / os.environ["CARGO_TARGET_DIR"] / "release/skep"


if __name__ == "__main__":
    main()
