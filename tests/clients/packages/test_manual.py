"""What the manual names is there: pages, headings, files and settings."""

import re
import tomllib
import zipfile
from collections import Counter

import pytest

from peers.cache import CACHE, installed

from .manual import PAGES, Page, page

LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)|^\[[^]]+\]: +(\S+)|(?:src|href)=\"([^\"]+)", re.MULTILINE)


def anchors(of):
    """Those that GitHub gives to its headings."""
    headings = re.findall(r"^#+ (.*)", of.prose(), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


@pytest.mark.parametrize("source", PAGES, ids=lambda each: each.name)
def test_relative_links_and_their_anchors_resolve(source):
    def resolves(link):
        file, _, anchor = link.partition("#")
        target = source.path.parent / file if file else source.path
        return target.exists() and (not anchor or anchor in anchors(Page(target)))

    links = ["".join(parts) for parts in LINK.findall(re.sub("`[^`\n]*`", "", source.prose()))]
    assert [link for link in links if "://" not in link and not resolves(link)] == []


@pytest.fixture
def declared(command):
    """The settings by their sections. A section whose keys are the operator's own is empty."""
    return tomllib.loads(command("config").stdout)


def is_setting(declared, name):
    """It is `section.key`, or `[section]`."""
    if name.startswith("["):
        return name.strip("[]") in declared or is_setting(declared, name.strip("[]"))
    section, _, key = name.partition(".")
    return key in declared.get(section, ())


def migration_table():
    """The names in each column of its rows: Hive's or Spark's, Kyuubi's, Skep's, and the note's."""
    _, tables = page("migrating").prose().split("\n## Settings\n")
    rows = [line.split("|")[1:-1] for line in tables.splitlines() if line.startswith("|")]
    return [re.findall("`(.*?)`", "".join(column)) for column in zip(*rows, strict=True)]


def test_each_of_skeps_settings_in_the_migration_table_exists(declared):
    _, _, ours, notes = migration_table()
    assert "server.port" in ours
    names = ours + [name for name in notes if "." in name or "[" in name]
    assert [name for name in names if not is_setting(declared, name)] == []


def test_each_of_hives_settings_in_the_migration_table_is_one_that_hive_has():
    with zipfile.ZipFile(installed(CACHE / "hive-4.1.0/hive-jdbc-4.1.0-standalone.jar")) as jar:
        constants = jar.read("org/apache/hadoop/hive/conf/HiveConf$ConfVars.class")
    names = [name for name in migration_table()[0] if name.startswith("hive.")]
    assert "hive.server2.thrift.port" in names
    # A class file has each string after its length.
    assert [name for name in names if len(name).to_bytes(2) + name.encode() not in constants] == []


def test_the_toml_examples_have_only_real_settings(declared):
    unknown = [
        (each.name, section, key)
        for each in PAGES
        for block in each.blocks("toml")
        for section, settings in tomllib.loads(block).items()
        for key in settings
        if declared.get(section) != {} and not is_setting(declared, f"{section}.{key}")
    ]
    assert unknown == []
