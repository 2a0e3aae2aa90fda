"""Tables, and the text of their cells."""

Row = list[str]
ABSENT = "-"


def table(header: Row, rows: list[Row], *, drop_empty_columns: bool = False) -> str:
    """Leaves out rows with no figures, and is empty if none remain."""
    measured = [row for row in rows if set(row[1:]) != {ABSENT}]
    if not measured:
        return ""
    rule = ["---"] + ["---:"] * (len(header) - 1)
    columns = list(zip(header, rule, *measured, strict=True))
    if drop_empty_columns:
        columns = [column for column in columns if set(column[2:]) != {ABSENT}]
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ABSENT
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def rate(each_second: float | None) -> str:
    if each_second is None:
        return ABSENT
    return f"{each_second:,.{0 if each_second >= 100 else 1}f}/s"


def size(count: int | None) -> str:
    return ABSENT if count is None else f"{count / 1e6:,.0f} MB"


def factor(value: float | None) -> str:
    return ABSENT if value is None else f"{value:,.{1 if value >= 10 else 2}f}x"


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above is not None and below else None
