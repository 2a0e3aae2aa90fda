//! Reads text as a column's type.
//!
//! A cast does the parsing. But it takes a spreadsheet's day number for a year and `5d` for 5, and knows none of the
//! spellings that can mean only one thing, such as `2025/03/14`. So the text is first put right.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::DataType;
use chrono::{Datelike, NaiveDate};
use skep_functions::{Cast, OnFailure, Zone, types};

use crate::error::Result;

/// More than any integer has.
const MAX_DIGITS: usize = 40;

/// NULL where the text is no such value.
pub fn parse_texts(texts: &StringViewArray, to: &DataType, zone: Zone) -> Result<ArrayRef> {
    let texts = if types::is_datetime(to) {
        respelled(texts, is_plain_date, date)
    } else if to.is_integer() || *to == types::LARGEINT {
        respelled(texts, |text| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-'), whole_number)
    } else if to.is_numeric() {
        respelled(texts, |text| text.bytes().all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte)), number)
    } else {
        texts.clone()
    };
    let has_more_than_days = *to == DataType::Date32 && texts.iter().flatten().any(|text| text.contains([' ', 'T']));
    let (cast, texts): (_, ArrayRef) = (Cast { zone, on_failure: OnFailure::Null }, Arc::new(texts));
    let values = cast.apply(&texts, to)?;
    // A cast to DATE passes over whatever follows the day. That must be a time.
    Ok(if has_more_than_days { nullif(&values, &is_null(&cast.apply(&texts, &types::TIMESTAMP)?)?)? } else { values })
}

/// Nearly always every value is plain, and nothing is copied.
fn respelled(
    texts: &StringViewArray,
    is_plain: impl Fn(&str) -> bool,
    respell: fn(&str) -> Option<String>,
) -> StringViewArray {
    if texts.iter().flatten().all(&is_plain) {
        return texts.clone();
    }
    let fixed =
        |text| if is_plain(text) { Some(Cow::Borrowed(text)) } else { respell(str::trim(text)).map(Cow::Owned) };
    texts.iter().map(|text| fixed(text?)).collect()
}

fn are_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A year of four digits, a month and a day.
fn is_plain_date(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, b'-', ..] | [b'0'..=b'9', _, _, _, b'-', _, _, b'-', ..])
}

/// With the year first or the month by name. `03/04/2025` is two different days, and so none.
fn date(text: &str) -> Option<String> {
    if are_digits(text) {
        let day = format!("{}-{}-{}", text.get(..4)?, text.get(4..6)?, text.get(6..8)?);
        return match text.len() {
            8 => Some(day),
            14 => Some(format!("{day} {}:{}:{}", &text[8..10], &text[10..12], &text[12..])),
            _ => None,
        };
    }
    let (day, time) = text.split_at(text.find([' ', 'T']).unwrap_or(text.len()));
    let dashed = day.replace(['/', '.'], "-");
    if is_plain_date(&dashed) {
        return Some(dashed + time);
    }
    let parsed = |form: &&str| NaiveDate::parse_and_remainder(text, form).ok().filter(|(day, _)| day.year() >= 1000);
    ["%d %B %Y", "%d-%B-%Y", "%B %d, %Y"].iter().find_map(parsed).map(|(day, time)| format!("{day}{time}"))
}

/// `1,234` and `1,5` are left for the cast to refuse, as that comma may be a decimal one.
fn number(text: &str) -> Option<String> {
    if text.strip_suffix(['d', 'D', 'f', 'F']).is_some_and(|rest| !rest.ends_with(char::is_alphabetic)) {
        return None;
    }
    let text = text.replace('\u{2212}', "-");
    let (whole, fraction) = text.split_once('.').map_or((&*text, None), |(whole, fraction)| (whole, Some(fraction)));
    let groups: Vec<_> = whole.trim_start_matches(['+', '-']).split(',').collect();
    let has_thousands = (groups.len() > 2 || fraction.is_some())
        && fraction.is_none_or(are_digits)
        && (1..=3).contains(&groups[0].len())
        && groups[1..].iter().all(|group| group.len() == 3);
    Some(if has_thousands { text.replace(',', "") } else { text })
}

/// `12.0` and `1.2e3` are whole. `4.9` is not.
fn whole_number(text: &str) -> Option<String> {
    let text = number(text)?;
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let point = whole.len().checked_add_signed(exponent.parse().ok()?).filter(|point| *point <= MAX_DIGITS)?;
    let digits = Some(format!("{whole}{fraction}")).filter(|digits| !digits.is_empty() && are_digits(digits))?;
    let digits = format!("{digits:0<point$}");
    let (whole, fraction) = digits.split_at(point);
    fraction.bytes().all(|digit| digit == b'0').then(|| format!("{sign}0{whole}"))
}
