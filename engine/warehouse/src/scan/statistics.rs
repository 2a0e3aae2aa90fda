//! What the optimizer is told of a scan, from the figures that were kept when its segments were written.

use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Statistics};
use skep_functions::Registers;

use crate::key::Key;
use crate::segment::Opened;
use crate::shape::Shape;

pub fn statistics(shape: &Shape, segments: &[Arc<Opened>], columns: &[usize], rows: Precision<usize>) -> Statistics {
    let of_column = |column: &usize| {
        let (mut sketch, mut bounds) = (None::<Registers>, None::<(&Key, &Key)>);
        let stored = segments.iter().filter(|_| *column != shape.address());
        for entry in stored.filter_map(|file| Some(&file.index().columns[file.position(*column)?])) {
            let own = entry.bounds.as_ref().map(|(low, high)| (low, high));
            bounds = bounds.into_iter().chain(own).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            sketch = sketch.into_iter().chain(Registers::from_bytes(entry.sketch.to_vec())).reduce(|mut all, one| {
                all.merge(&one);
                all
            });
        }
        let number = |key: Option<&Key>| key.and_then(|key| key.number(shape.type_of(*column)));
        ColumnStatistics {
            min_value: estimate(number(bounds.map(|(low, _)| low))),
            max_value: estimate(number(bounds.map(|(_, high)| high))),
            distinct_count: estimate(sketch.map(|sketch| sketch.estimate().round() as usize)),
            ..ColumnStatistics::new_unknown()
        }
    };
    Statistics {
        num_rows: rows,
        total_byte_size: Precision::Absent,
        column_statistics: columns.iter().map(of_column).collect(),
    }
}

fn estimate<T: std::fmt::Debug + Clone + Eq + PartialOrd>(value: Option<T>) -> Precision<T> {
    value.map_or(Precision::Absent, Precision::Inexact)
}
