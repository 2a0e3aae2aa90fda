//! Dates in MySQL's formats, such as `%Y%m%d`, which StarRocks uses too.

use chrono::NaiveDate;
use chrono::format::{Parsed, StrftimeItems, parse};
use datafusion::common::{Result, exec_err};

/// `None` if the text does not fit the format. A month or day that the format lacks is the first.
pub fn parse_mysql_date(text: &str, format: &str) -> Result<Option<NaiveDate>> {
    let (mut pattern, mut letters) = (String::new(), format.chars());
    while let Some(letter) = letters.next() {
        pattern.push(letter);
        if letter == '%' {
            pattern.push(match letters.next() {
                Some('c') => 'm',
                Some('h') => 'I',
                Some('i') => 'M',
                Some('s') => 'S',
                Some('M') => 'B',
                Some('W') => 'A',
                Some(same) if "YymdejbaHkIlSfpTr%".contains(same) => same,
                other => {
                    return exec_err!("str2date has no %{}, which is in '{format:.100}'", String::from_iter(other));
                }
            });
        }
    }
    let mut parsed = Parsed::new();
    if parse(&mut parsed, text.trim(), StrftimeItems::new(&pattern)).is_err() {
        return Ok(None);
    }
    if parsed.ordinal().is_none() {
        // Each fails if the text has given another.
        let _ = (parsed.set_month(1), parsed.set_day(1));
    }
    Ok(parsed.to_naive_date().ok())
}
