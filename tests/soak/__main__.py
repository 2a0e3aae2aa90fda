"""Reads a new server's levels, runs the clients, audits the tables, and reads the levels again."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peers import skep
from peers.server import Server
from soak import census, levels, log, options, report
from soak.crowd import Crowd
from soak.killer import Killer
from soak.link import CALL_SECONDS, RefusedError
from soak.options import Options
from soak.over_rest import Rest
from soak.reference import WrongAnswerError
from soak.report import Outcome, Sample
from soak.tables import Tables
from soak.work import KINDS

CHECKOUT = Path(__file__).parents[2]


def main() -> None:
    chosen = options.parse()
    binary = chosen.skep_bin or build_release()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with tempfile.TemporaryDirectory(prefix="skep-soak-") as folder:
        data_dir, tables = Path(folder, "data"), Tables(Path(folder))
        with skep.serve(binary, data_dir=data_dir, settings=settings(chosen)) as server:
            has_passed = False
            try:
                outcome = soak(server, data_dir, tables, chosen)
                print(report.render(outcome))
                has_passed = not outcome.tally.failures
            finally:
                if not has_passed:
                    kept = shutil.copy(server.log, f"{folder}.log")
                    print(f"The server's log is in {kept}", file=sys.stderr)
    sys.exit(0 if has_passed else 1)


def soak(server: Server, data_dir: Path, tables: Tables, chosen: Options) -> Outcome:
    def rest(user: str) -> Rest:
        return Rest(server.port, user, chosen.idle)

    killer = Killer(server, rest("admin"))
    crowd = Crowd(server.port, chosen, tables, killer)
    owner, failures = rest(crowd.users[0]), crowd.tally.failures
    gauge = levels.Gauge(server, data_dir, rest("admin"), [rest(user) for user in crowd.users])
    tables.create(owner)
    # The job worker and the history start at their first use, and then stay.
    load = next(kind for kind in KINDS if kind.name == "load")
    crowd.do_once(load)
    before = gauge.before()

    start, samples = time.monotonic(), []
    crowd.run(lambda: samples.append(Sample(time.monotonic() - start, census.take(server))))

    # A job worker that was killed comes back only for a job.
    crowd.do_once(load)
    gauge.wait_for_sessions()
    try:
        tables.audit(owner)
    except (RefusedError, WrongAnswerError) as error:
        failures.append(f"At the end: {error}, at `{owner.statement}`")
    after = gauge.after(before)
    failures += [f"Not back at its level: {name}" for name in levels.exceeded(before, after)]
    failures += log.faults(server.log, killer.kills)
    return Outcome(chosen, crowd.tally, killer.kills, tables.ledgers, samples, before, after)


def settings(chosen: Options) -> dict[str, object]:
    idle = ["session.idle_timeout", "session.operation_idle_timeout"]
    idle += ["rest.idle_timeout", "worker.idle_timeout"]
    # The clients share one interpreter, and may stall in mid-message on a busy machine.
    slow = ["server.stall_timeout", "auth.login_timeout"]
    return {
        **dict.fromkeys(idle, f"{chosen.idle}s"),
        **dict.fromkeys(slow, f"{CALL_SECONDS}s"),
        "warehouse.cache_size": "64MiB",
        "server.log_format": "json",
    }


def build_release() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=CHECKOUT, check=True)
    return CHECKOUT / os.environ["CARGO_TARGET_DIR"] / "release/skep"


if __name__ == "__main__":
    main()
