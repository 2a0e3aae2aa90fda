"""Reads the README and the pages of docs/."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[3]

_BLOCK = re.compile(r"^ *(```+|~~~+) *(\w*)[^\n]*\n(.*?)^ *\1 *$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Page:
    path: Path

    @property
    def name(self):
        return self.path.stem

    def blocks(self, language):
        found = _BLOCK.findall(self.path.read_text())
        return [textwrap.dedent(text) for _, tag, text in found if tag.lower() == language]

    def command(self, words):
        """What follows these words, on the one line of its shell examples that has them."""
        [line] = re.findall(rf"{re.escape(words)}([^#\n]*)", "".join(self.blocks("sh")))
        return line.strip()

    def prose(self):
        return _BLOCK.sub("", self.path.read_text())


def page(name):
    return Page(REPOSITORY / f"docs/{name}.md")


def conf(name):
    return (REPOSITORY / "conf" / name).read_text()


def statements(block):
    """Each ends with a semicolon at the end of a line. Comments after the last are left out."""
    parts = re.split(r"; *(?:--.*)?$", block, flags=re.MULTILINE)
    return [part.strip() for part in parts if re.sub(r"--.*", "", part).strip()]


def shown_output(block):
    """The comments that end a block: lines that its last statement gives."""
    ending = re.search(r"(^-- .*\n)*\Z", block, re.MULTILINE)[0]
    return [line.removeprefix("-- ") for line in ending.splitlines()]


PAGES = [Page(REPOSITORY / "README.md"), *map(Page, sorted(REPOSITORY.glob("docs/**/*.md")))]
