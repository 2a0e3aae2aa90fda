"""A small file system that can really be filled, in a private user and mount namespace."""

import shlex
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

SIZE = 32 << 20
_MOUNT = f'mount -t tmpfs -o size={SIZE} tmpfs "$0" && echo mounted && exec cat'


@dataclass(frozen=True)
class Disk:
    # Runs Skep inside the namespace.
    binary: Path
    # The namespace's root, as it is reached from outside.
    root: Path
    folder: Path

    def reach(self, path):
        return self.root / path.relative_to("/")

    def fill(self):
        with pytest.raises(OSError, match="No space left"):
            self._ballast.write_bytes(bytes(SIZE))

    def make_room(self):
        self._ballast.unlink()

    @property
    def _ballast(self):
        return self.reach(self.folder) / "ballast"


@contextmanager
def small_disk(folder, binary, scratch):
    """Mounts one on `folder`. The script that enters its namespace is kept in `scratch`."""
    folder.mkdir(parents=True)
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", _MOUNT, folder]
    # It holds the namespace until its input is closed.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline(), "this test needs unprivileged user namespaces"
        script = scratch / "skep"
        enter = f"nsenter --target {holder.pid} --user --mount --preserve-credentials"
        script.write_text(f'#!/bin/sh\nexec {enter} {shlex.quote(str(binary.absolute()))} "$@"\n')
        script.chmod(0o755)
        yield Disk(script, Path(f"/proc/{holder.pid}/root"), folder)
