//! `sequence`, of integers, dates or timestamps.

use arrow::datatypes::IntervalMonthDayNano as Calendar;
use datafusion::common::{Result, exec_err};

use crate::call::Call;
use crate::kernel::check_size;
use crate::registry::{Definition, define};
use crate::rows::List;
use crate::time::{DAY, Instant, Months, Span, Zone, out_of_range};
use crate::types::{self, *};
use crate::{Typed, wider_type};

pub const FUNCTIONS: &[Definition] = &[define(
    "sequence(start, stop[, step])",
    "The values from start to stop, by steps of 1 or a day unless told otherwise.",
    sequence,
)];

fn sequence(mut call: Call) -> Result<Typed> {
    let (context, zone) = (call.context, call.context.zone());
    let has_step = call.count() == 3;
    let all = match wider_type(call.type_of(0), call.type_of(1)) {
        Some(common) if is_datetime(&common) => {
            let step = if has_step { call.take(2) } else { Typed::null(&CALENDAR)? };
            let step = match step.data_type {
                YEAR_MONTH => rows!(call.with([step]); |months: Months| Calendar::new(months.0, 0, 0))?,
                DAY_TIME | WHOLE_DAYS => {
                    rows!(call.with([step]); |span: Span| Calendar::new(0, (span.0 / DAY) as i32, span.0 % DAY * 1000))?
                }
                _ => step,
            };
            call = call.keep(2);
            call.arguments.push(step);
            call.note(&has_step);
            (
                common,
                rows!(call; |start: Instant, stop: Instant, step: Option<Calendar>| {
                    let by_day = Calendar::new(0, if start.0 <= stop.0 { 1 } else { -1 }, 0);
                    Some(instants(start, stop, if has_step { step? } else { by_day }, zone))
                }),
            )
        }
        _ => {
            let common = Some(call.unify()?).filter(|common| common.is_integer());
            call.note(&has_step);
            (
                common.ok_or_else(|| call.wrong_type(0, "an integer, date or timestamp"))?,
                rows!(call; |start: i64, stop: i64, step: Option<i64>| {
                    Some(integers(start, stop, if has_step { step? } else if start <= stop { 1 } else { -1 }))
                }),
            )
        }
    };
    context.cast(all.1?, &types::list(all.0))
}

/// How many values there are, if the step leads from start toward stop.
fn length(distance: i128, step: i128) -> Result<usize> {
    if distance != 0 && distance.signum() != step.signum() {
        return exec_err!("The step of a sequence must lead from its start toward its stop");
    }
    check_size(distance.checked_div(step).unwrap_or(0).min(i64::MAX.into()) as usize + 1)
}

fn integers(start: i64, stop: i64, step: i64) -> Result<List<impl Iterator<Item = i64>>> {
    let length = length(i128::from(stop) - i128::from(start), step.into())?;
    Ok(List((0..length as i64).map(move |n| start.wrapping_add(n.wrapping_mul(step)))))
}

fn instants(start: Instant, stop: Instant, step: Calendar, zone: Zone) -> Result<List<Vec<Instant>>> {
    let (days, micros) = (i64::from(step.days), step.nanoseconds / 1000);
    let shortest = (i128::from(step.months) * 28 + i128::from(days)) * i128::from(DAY) + i128::from(micros);
    let mut all = Vec::new();
    // One more than the estimate, since a day may have only 23 hours.
    for n in 0..length(i128::from(stop.0) - i128::from(start.0), shortest)? as i32 + i32::from(shortest != 0) {
        let months = step.months.checked_mul(n).ok_or_else(out_of_range)?;
        let next = zone.add(start, months, days * i64::from(n), micros.saturating_mul(n.into()))?;
        if (next.0 > stop.0 && shortest > 0) || (next.0 < stop.0 && shortest < 0) {
            break;
        }
        all.push(next);
    }
    Ok(List(all))
}
