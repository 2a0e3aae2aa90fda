//! What a scan has to tell the client comes back among its task's metrics, as a count with the words in its name.

use datafusion::physical_plan::metrics::{Count, MetricValue};
use skep_formats::{Counted, Notices};

const PREFIX: &str = "notice: ";
/// No kind of notice has one.
const SEPARATOR: char = '\t';

pub fn as_metrics(notices: &Notices) -> impl Iterator<Item = MetricValue> {
    notices.counted().into_iter().map(|Counted { kind, count: times, first }| {
        let count = Count::new();
        count.add(times as usize);
        MetricValue::Count { name: format!("{PREFIX}{kind}{SEPARATOR}{first}").into(), count }
    })
}

/// Adds a task's metric to a statement's notices, if it is one.
pub fn take_notice(name: &str, count: u64, notices: &Notices) -> bool {
    let notice = name.strip_prefix(PREFIX).and_then(|words| words.split_once(SEPARATOR));
    notice.inspect(|(kind, first)| notices.add(kind, count, || (*first).to_owned())).is_some()
}
