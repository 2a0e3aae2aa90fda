"""Kyuubi's JDBC driver, which takes the same URLs as Hive's."""

from peers.cache import CACHE, installed

VERSION = "1.13.0"


def java_command(*arguments: str) -> list[str]:
    """`java` with the driver on its class path, and the same text and times on every host."""
    options = ["-Dfile.encoding=UTF-8", "-Duser.timezone=UTC"]
    # Arrow reads the addresses of direct buffers.
    options += ["--add-opens=java.base/java.nio=ALL-UNNAMED"]
    options += ["-Djdbc.driver=org.apache.kyuubi.jdbc.KyuubiHiveDriver"]
    return ["java", *options, "-cp", f"{installed(CACHE / f'kyuubi-{VERSION}')}/*", *arguments]
