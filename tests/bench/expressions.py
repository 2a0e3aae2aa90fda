"""Everyday casts and decimal arithmetic over `lineitem`, where Spark's rules are not Arrow's."""

from functools import cached_property

from peers import tpch

WORDS = {"price": "l_extendedprice", "discount": "l_discount", "weight": "(l_partkey / 7e0)"}
AGGREGATES = [
    "sum({price} * (1 - {discount}))",
    "max({price} / l_quantity)",
    "sum({price} % 7)",
    "sum(l_partkey % 7)",
    "sum(abs({price} - 50000))",
    "sum(round({price}, 1))",
    "sum(floor({price}))",
    "max(round({weight}, 2))",
    "max({price} * {weight})",
    "sum(CAST({price} AS DECIMAL(12, 1)))",
    "sum(CAST(l_quantity AS INT))",
    "sum(CAST(l_partkey AS INT))",
    "sum(CAST(l_partkey AS DECIMAL(12, 2)))",
    "sum(CAST({weight} AS DECIMAL(12, 2)))",
    "sum(length(CAST({price} AS STRING)))",
    "sum(year(l_shipdate))",
    "count_if({price} > l_partkey)",
]
LABELS = {
    number: f"`{text.format(**{word: word for word in WORDS})}`"
    for number, text in enumerate(AGGREGATES, start=1)
}


class Dataset(tpch.Dataset):
    """TPC-H's tables with other queries, which mean the same to Skep and to DuckDB."""

    @cached_property
    def queries(self) -> dict[int, str]:
        texts = (f"SELECT {text.format(**WORDS)} FROM lineitem" for text in AGGREGATES)
        return dict(enumerate(texts, start=1))
