"""All the tables that the clients share."""

from pathlib import Path

from soak import versions
from soak.ledger import Ledger
from soak.link import Link
from soak.reference import Reference
from soak.versions import Swapped, Versions


class Tables:
    def __init__(self, folder: Path) -> None:
        """`folder` takes the files that the soak itself writes."""
        self.folder = folder
        self.reference = Reference()
        self.inserted = [Ledger("to_warehouse"), Ledger("to_parquet", is_parquet=True)]
        self.loaded = Ledger("loaded")
        self.ledgers = [*self.inserted, self.loaded]
        self.overwritten = [
            Versions("flat", versions.FLAT, 10**7),
            Versions("parted", versions.PARTITIONED, 2 * 10**7),
            Versions("bucketed", versions.WAREHOUSE, 3 * 10**7),
        ]
        self.swapped = Swapped("swapped", folder / "swapped", 4 * 10**7)
        self.replaced = [*self.overwritten, self.swapped]

    def create(self, link: Link) -> None:
        self.reference.create(link)
        for ledger in self.ledgers:
            ledger.create(link)
        for table in self.replaced:
            table.create(link)

    def audit(self, link: Link) -> None:
        """Reads all that has been written."""
        for ledger in self.ledgers:
            ledger.check(link)
        for table in self.replaced:
            table.check(link)
