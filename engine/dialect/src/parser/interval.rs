//! Interval literals: `INTERVAL 3 MONTHS`, `INTERVAL '1 day 2 hours'`, `INTERVAL '1 02:03' DAY TO MINUTE`.

use datafusion::common::ScalarValue;

use super::Reader;
use super::lexer::Kind;
use crate::ast::Expr;
use crate::{Error, Result};

const SECOND: i64 = 1_000_000;

/// Each unit's name and size: the first two in months, the rest in microseconds. A range runs over neighbours.
const UNITS: [(&str, i64); 9] = [
    ("year", 12),
    ("month", 1),
    ("week", 7 * 86_400 * SECOND),
    ("day", 86_400 * SECOND),
    ("hour", 3600 * SECOND),
    ("minute", 60 * SECOND),
    ("second", SECOND),
    ("millisecond", 1000),
    ("microsecond", 1),
];
const MONTH: usize = 1;
const DAY: usize = 3;

/// Amounts, each with its place in `UNITS`.
type Parts = Vec<(String, usize)>;

impl Reader<'_> {
    /// Whether INTERVAL here begins a value, and is not a column's name.
    pub(super) fn at_interval(&self) -> bool {
        self.at("interval")
            && (self.is(1, "(")
                || matches!(self.peek(1).kind, Kind::Number | Kind::String)
                || self.has_amount_and_unit(1))
    }

    pub(super) fn interval(&mut self) -> Result<Expr> {
        let at = self.offset();
        self.expect("interval")?;
        let count = self.at("(").then(|| self.parenthesized(Self::expression)).transpose()?;
        let parts =
            if count.is_some() { self.unit().map(|unit| vec![("1".into(), unit)]) } else { self.interval_parts() };
        let Some(value) = parts.and_then(total) else {
            let rule = "it needs whole numbers of years and months, or of days down to seconds, each with its unit";
            return Err(Error::Syntax(format!("Invalid interval{}: {rule}", self.position(at))));
        };
        Ok(count.into_iter().fold(Expr::literal(value, at), |unit, count| Expr::call("*", [unit, count], at)))
    }

    fn interval_parts(&mut self) -> Option<Parts> {
        let first = self.amount()?;
        let Some(unit) = self.unit() else { return spelled_out(&first) };
        if self.words("to") {
            return range(&first, unit, self.unit()?);
        }
        let mut parts = vec![(first, unit)];
        while self.has_amount_and_unit(0) {
            parts.push((self.amount()?, self.unit()?));
        }
        Some(parts)
    }

    fn has_amount_and_unit(&self, ahead: usize) -> bool {
        let amount = ahead + usize::from(self.is(ahead, "-") || self.is(ahead, "+"));
        matches!(self.peek(amount).kind, Kind::Number | Kind::String) && unit_named(self.text(amount + 1)).is_some()
    }

    fn amount(&mut self) -> Option<String> {
        let negative = !self.words("+") && self.words("-");
        let text = self.optional(Kind::Number).or_else(|| self.optional_string())?;
        Some(match (negative, text.trim().strip_prefix('-')) {
            (false, _) => text.trim().to_owned(),
            (true, Some(positive)) => positive.to_owned(),
            (true, None) => format!("-{}", text.trim()),
        })
    }

    fn unit(&mut self) -> Option<usize> {
        let unit = unit_named(self.text(0))?;
        self.take_text();
        Some(unit)
    }
}

fn unit_named(name: &str) -> Option<usize> {
    UNITS.iter().position(|(unit, _)| name.strip_suffix(['s', 'S']).unwrap_or(name).eq_ignore_ascii_case(unit))
}

fn spelled_out(text: &str) -> Option<Parts> {
    let words: Vec<_> = text.split_whitespace().collect();
    words.chunks(2).map(|pair| Some((pair[0].to_owned(), unit_named(pair.get(1)?)?))).collect()
}

fn range(text: &str, from: usize, to: usize) -> Option<Parts> {
    let (sign, text) = text.strip_prefix('-').map_or(("", text), |rest| ("-", rest));
    let amounts: Vec<_> = text.split(['-', ' ', ':']).map(|amount| format!("{sign}{amount}")).collect();
    (amounts.len() == (from..=to).count()).then(|| amounts.into_iter().zip(from..).collect())
}

fn total(parts: Parts) -> Option<ScalarValue> {
    let units = || parts.iter().map(|(_, unit)| *unit);
    let total = parts.iter().try_fold(0_i64, |total, (amount, unit)| {
        total.checked_add(match (amount.split_once('.'), UNITS[*unit].1) {
            (Some((whole, fraction)), SECOND) => format!("{whole}{fraction:0<6.6}").parse().ok()?,
            (_, size) => amount.parse::<i64>().ok()?.checked_mul(size)?,
        })
    })?;
    match (units().min()?, units().max()?) {
        (_, ..=MONTH) => Some(ScalarValue::IntervalYearMonth(Some(total.try_into().ok()?))),
        (..=MONTH, _) => None,
        (_, ..=DAY) => Some(ScalarValue::DurationSecond(Some(total / SECOND))),
        _ => Some(ScalarValue::DurationMicrosecond(Some(total))),
    }
}
