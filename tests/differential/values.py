"""Awkward values of each kind, as SQL. The first of each is the type."""


def _strings(*texts: str) -> list[str]:
    return ["string", *(f"'{text}'" for text in texts)]


def _cast(name: str, texts: str) -> list[str]:
    return [name, *(f"CAST('{text}' AS {name})" for text in texts.split("|"))]


KINDS: dict[str, list[str]] = {
    "boolean": ["boolean", "true", "false"],
    "tinyint": ["tinyint", "0Y", "1Y", "-3Y", "127Y", "-128Y"],
    "int": ["int", "0", "1", "-1", "2", "7", "-25", "155", "2147483647", "-2147483648"],
    "bigint": ["bigint", "0L", "3L", "-45L", "1709284500L", "9223372036854775807L"],
    "small": ["int", "0", "1", "2", "3", "-1", "-2", "5", "12", "40", "-40"],
    "float": _cast("float", "0|1.5|-2.25|0.1|3e38|NaN"),
    "double": _cast("double", "0|-0.0|0.5|-2.5|1|2.675|1e-7|12345678.9|1e300|NaN|-Infinity"),
    "decimal": _cast("decimal(7,3)", "0|1.005|-2.5|0.125|9999.999|-0.001|15"),
    "wide": _cast("decimal(38,10)", f"0|1.5|-0.0000000001|{'9' * 28}.9|123456789012345.678"),
    "text": _strings("", " ", "a", "Ab cD", " a,b,,c ", "žluť 🐝 ß", "aXaXa", "a\\nb", "12", "%_"),
    "part": _strings("", "a", "X", ",", " ", "ť", "aX", "🐝"),
    "numeral": _strings("12", " -7 ", "4.9", "1e3", "+5", "", "abc", "1,2", "99999999999", ".5"),
    "bytes": ["binary", "X''", "X'00'", "X'616263'", "X'C5BE20'"],
    "date": _cast("date", "2024-02-29|1970-01-01|1969-12-31|2023-01-31|2021-01-03|9999-12-01"),
    "timestamp": _cast(
        "timestamp",
        "2024-03-10 02:30:00|2024-11-03 01:30:00.5|1969-12-31 23:59:59.999999|2000-02-29 12:00:00",
    ),
    "moment": _strings(
        *("2024-03-01", "2024-3-5 7:08:09", "2024-03-01T23:59:59.12Z", "2024", "2024-02-30"),
        *(" 2024-03-01 ", "01/03/2024", "", "2024-03-01 08:00:00", "2024-03-01 10:00:00+05:30"),
    ),
    "pattern": _strings(
        *("yyyy-MM-dd", "yyyy-MM-dd HH:mm:ss", "dd/MM/yyyy", "yyyy-M-d H:m:s", "yyyy"),
        *("EEE, d MMM yy hh:mm a", "D QQQ SSS XXX", "MMMM \\'at\\' k"),
    ),
    "zone": _strings("UTC", "Asia/Kolkata", "America/Los_Angeles", "GMT+8", "-03:30", "PST"),
    "unit": _strings("year", "MM", "quarter", "week", "DAY", "hour", "minute", "second", "none"),
    "field": _strings("year", "month", "week", "doy", "dow", "hour", "second", "yearofweek"),
    "weekday": _strings("Mo", "tue", "SUNDAY", "x"),
    "regex": _strings(
        "", "a", "(a)X", "(\\\\w+) ?", "^", "a*", ",", "(?i)(x)|(c)", "(.)$", "\\\\s"
    ),
    "like": _strings("", "%", "a%", "_", "%X_", "\\\\%\\\\_", "%🐝__"),
    "replacement": _strings("", "-", "<$0>", "\\\\$"),
    "charset": _strings("UTF-8", "utf-16", "UTF-16LE", "ISO-8859-1", "US-ASCII"),
    "coded": _strings("", "YWJj", "YQ==", "616263", "F", "zz", "a%20b+c", "79927398713", "-17"),
    "base": ["int", "2", "10", "16", "36", "-10", "1"],
    "bits": ["int", "0", "224", "256", "384", "512", "1"],
    "json": _strings(
        *(
            '{"a":1,"b":{"c":[1,2.50,null]}}',
            '{"a":"ž\\\\n","b":null}',
            "[1,[2],{}]",
            "",
            "{a",
            "5",
        ),
        *('[{"a":1},{"a":"x"}]', '{"a":1.5e3,"A":true}', "{\\'a\\':\\'q\\'}", '{"a":[{"a":2}]}'),
    ),
    "path": _strings("$", "$.a", "$.b.c[1]", "$.b.c[2]", "$[*].a", "$[1]", "$.b", "a", "$.a[*].a"),
    "schema": _strings("a INT", "a STRING, b STRUCT<c: ARRAY<DOUBLE>>", "MAP<STRING,STRING>"),
    "url": _strings(
        *("https://u:p@a.b:80/p/q%20r?k=v&a=&k=w#f", "http://ž.cz/ť", "a/b?a=1", "", "a b"),
        *("mailto:a@b.c", "http://[::1]/", "http://a_b/c", "file:///x"),
    ),
    "url_part": _strings("HOST", "PATH", "QUERY", "REF", "PROTOCOL", "FILE", "AUTHORITY", "host"),
    "number_format": _strings("999", "9,999.999", "0000.000S", "$9999.999", "MI99.999", "99.999PR"),
    "printf": _strings("%s", "[%5s|%%]", "%-8.2S|"),
    "ints": ["array<int>", "array(1)", "array(3, 1, 2, 1)", "array(2, NULL, -7, NULL)"],
    "texts": ["array<string>", "array('b', '', 'ž', 'b')", "array('a', NULL)", "array('X')"],
    "doubles": ["array<double>", "array(0D, double('NaN'), 1D, double('NaN'))", "array(0.5D)"],
    "arrays": ["array<array<int>>", "array(array(1), array(2, NULL))", "array(array(1), NULL)"],
    "pairs": ["array<struct<col1:int,col2:string>>", "array((1, 'a'), (2, NULL))"],
    "map": ["map<string,int>", "map('a', 1)", "map('X', NULL, 'ž', 2)"],
    "months": ["interval year to month", "INTERVAL '1-2' YEAR TO MONTH", "INTERVAL -5 MONTHS"],
    "span": ["interval day to second", "INTERVAL '1 02:03:04.5' DAY TO SECOND"],
    "fraction": ["double", "0D", "0.25D", "0.5D", "1D"],
}
KINDS["ints"].append("CAST(array() AS array<int>)")
KINDS["map"].append("CAST(map() AS map<string,int>)")


def values(kind: str) -> list[str]:
    name, *rest = KINDS[kind]
    return [*rest, f"CAST(NULL AS {name})"]
