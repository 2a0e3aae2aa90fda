"""The soak's command line."""

import argparse
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    skep_bin: Path | None
    minutes: float
    clients: int
    users: int
    pause: float
    kill_every: float
    idle: int
    seed: int


def parse() -> Options:
    parser = argparse.ArgumentParser(
        prog="tests/soak/run",
        description="Soaks Skep with mixed clients and faults, and exits with 1 on a wrong answer, "
        "an error that no fault explains, or a leak. Linux only.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--skep-bin", type=Path, help="a binary to use instead of building the release profile")
    add("--minutes", type=float, default=20, help="how long the clients work")
    add("--clients", type=int, default=200, help="two in three use PyHive, and the others REST")
    add("--users", type=int, default=6, help="how many users the clients are shared among")
    add("--pause", type=float, default=2, help="a client's mean seconds between pieces of work")
    add("--kill-every", type=float, default=10, help="mean seconds between kills of a worker")
    add("--idle", type=int, default=30, help="the server's idle timeouts, in seconds")
    add("--seed", type=int, default=1, help="of each client's choices; timing still varies")
    options = Options(**vars(parser.parse_args()))
    if min(options.minutes, options.pause, options.kill_every, options.idle) <= 0:
        parser.error("times must be above 0")
    if not 2 <= options.users <= min(options.clients, 12) or options.clients < 3:
        parser.error("it takes 2 to 12 users, at least 3 clients, and a client for each user")
    return options
