"""The examples that Spark's DESCRIBE FUNCTION EXTENDED prints, fetched from it as they are run."""

import re
from collections.abc import Iterator

from differential.compare import Pair
from differential.session import Session

# Their answers depend on chance, the clock or the server.
NOT_DETERMINISTIC = re.compile(
    r"\b(rand|randn|random|randstr|uniform|uuid|shuffle|now|curdate|localtimestamp|localtime"
    r"|current_\w+|session_user|user|version|spark_partition_id|input_file_\w+"
    r"|monotonically_increasing_id)\b|unix_timestamp\(\)",
    re.IGNORECASE,
)
# Sketches, VARIANT, XML, geometry and TIME.
OTHER_TYPES = re.compile(
    r"sketch|\b(hll|theta|kll|tuple)_|approx_top_k|variant|parse_json|xml|xpath|\bst_"
    r"|\btime\s*'|\b(make|to|try_to)_time\b|\btime(_\w+)?\(|\bas time\b",
    re.IGNORECASE,
)


def examples(spark: Session) -> Iterator[str]:
    """The queries that stand alone: some examples first change a setting or make a table."""
    for name in spark.column("SHOW SYSTEM FUNCTIONS"):
        text = "\n".join(spark.column(f"DESCRIBE FUNCTION EXTENDED `{name}`"))
        for statement in re.findall(r"^\s*> (.*?);\s*$", text, re.MULTILINE | re.DOTALL):
            if not re.match(r"SELECT|WITH", statement, re.IGNORECASE):
                break
            if not NOT_DETERMINISTIC.search(statement) and not OTHER_TYPES.search(statement):
                yield statement


def run(pair: Pair) -> None:
    for sql in dict.fromkeys(examples(pair.spark)):
        pair.check(sql)
