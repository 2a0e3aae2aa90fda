"""A few seconds of tests/soak, which does every kind of work and injects every fault once."""

import os
import subprocess
import sys
from pathlib import Path

# How much freed memory the allocator keeps depends on timing, and so on the machine's load.
EAGER_ALLOCATOR = {"MIMALLOC_PURGE_DELAY": "0", "MIMALLOC_ALLOW_THP": "0"}


def test_a_short_soak_has_no_wrong_answer_and_no_leak(skep_binary):
    options = "--minutes 0.05 --clients 6 --users 2 --pause 0.05 --kill-every 1 --idle 4"
    soak = subprocess.run(
        [sys.executable, "-m", "soak", "--skep-bin", skep_binary.absolute(), *options.split()],
        cwd=Path(__file__).parents[1],
        env=os.environ | EAGER_ALLOCATOR,
        capture_output=True,
        text=True,
    )
    assert soak.returncode == 0, soak.stdout + soak.stderr
    assert soak.stdout.startswith("# Soak: passed")
