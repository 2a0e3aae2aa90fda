"""Puts a test's own servers and folders in place of those that an example names."""

import re

HIVE_FILES = "hdfs://namenode.example.com:8020/user/hive/warehouse"

_MARK = "\0"
_FOREIGN = re.compile(
    rf"\S*example\.com|\w+://(?![^/\s]*{_MARK})\S*|(?<![\w{_MARK}])/(etc|var|usr|srv|mnt|data)\b\S*"
)


def localize(text, stand_ins):
    """Fails if the text would still lead anywhere else."""
    known = re.compile("|".join(map(re.escape, sorted(stand_ins, key=len, reverse=True))))
    foreign = _FOREIGN.search(known.sub(_MARK, text))
    assert not foreign, f"the test has no stand-in for {foreign[0]}"
    return known.sub(lambda match: str(stand_ins[match[0]]), text)


def folders(root, *paths):
    """Makes a stand-in under `root` for each of these absolute paths."""
    made = {path: root / path.lstrip("/") for path in paths}
    for folder in made.values():
        folder.mkdir(parents=True, exist_ok=True)
    return made
