//! Converts rows to a table's types, and rejects those that do not fit.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray};
use serde::{Deserialize, Serialize};
use skep_dialect::HiveType;
use skep_functions::{Cast, OnFailure, Zone, can_convert, is_json, types};
use skep_metastore::warehouse::KeyModel;

use crate::segment::batch_of;
use crate::shape::{Shape, text_of};
use crate::{Result, refuse};

/// In bytes, for a STRING column.
pub const MAX_STRING_SIZE: u32 = 65_533;
const MAX_PRIMARY_KEY_SIZE: usize = 128;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Rejects {
    pub count: usize,
    /// Why one of them was rejected.
    pub first: Option<String>,
}

impl Rejects {
    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.first = self.first.take().or(other.first);
    }
}

/// A row of a batch, and why it does not fit.
pub type Rejection = (usize, String);

/// Which rows of a batch are rejected.
pub struct Verdicts {
    pub is_rejected: Vec<bool>,
    pub rejections: Vec<Rejection>,
}

impl Verdicts {
    pub fn reject(&mut self, row: usize, cause: impl FnOnce() -> String) {
        if !std::mem::replace(&mut self.is_rejected[row], true) {
            self.rejections.push((row, cause()));
        }
    }
}

/// `is_used` says whether a column's value in a row will be stored.
pub fn admit(
    shape: &Shape,
    given: &RecordBatch,
    zone: Zone,
    is_used: impl Fn(usize, usize) -> bool,
) -> Result<(RecordBatch, Verdicts)> {
    let rows = given.num_rows();
    let (mut arrays, mut verdicts) = (Vec::new(), Verdicts { is_rejected: vec![false; rows], rejections: Vec::new() });
    for ((column, data_type), values) in shape.columns().iter().zip(&shape.types).zip(given.columns()) {
        let name = &column.name;
        let values = fitted(values, data_type, zone, &mut |row, cause| {
            verdicts.reject(row, || format!("in {name}, {}", cause()))
        })?;
        if column.traits.is_required && values.null_count() > 0 {
            let nulls = (0..rows).filter(|row| values.is_null(*row) && is_used(arrays.len(), *row));
            nulls.for_each(|row| verdicts.reject(row, || format!("{name} is NOT NULL, and was given NULL")));
        }
        arrays.push(values);
    }
    if shape.model() == KeyModel::Primary {
        let key = &arrays[..shape.key.len()];
        let fixed: usize =
            key.iter().filter_map(|values| values.data_type().primitive_width()).map(|width| width.min(16)).sum();
        let texts: Vec<_> = key.iter().filter_map(|values| values.as_string_view_opt()).collect();
        let size = |row: &usize| fixed + texts.iter().map(|texts| texts.value(*row).len()).sum::<usize>();
        for row in (0..rows).filter(|row| size(row) > MAX_PRIMARY_KEY_SIZE) {
            verdicts.reject(row, || {
                format!("its primary key has {} bytes, over the limit of {MAX_PRIMARY_KEY_SIZE}", size(&row))
            });
        }
    }
    Ok((batch_of(shape, &shape.all(), arrays, rows)?, verdicts))
}

/// Is told each row whose value does not fit, and can ask why.
type Reject<'a> = &'a mut dyn FnMut(usize, &dyn Fn() -> String);

/// Values as a column of this type stores them.
pub fn fitted(given: &ArrayRef, data_type: &HiveType, zone: Zone, reject: Reject) -> Result<ArrayRef> {
    let to = types::in_query(&data_type.to_arrow());
    if !can_convert(given.data_type(), &to) {
        return refuse(format!("Cannot write {} to a column of type {data_type}", types::name(given.data_type())));
    }
    let values = Cast { zone, on_failure: OnFailure::Null }.apply(given, &to)?;
    let mut fault = |row, what: &str| {
        let shown = || text_of(given, row, zone).ok().flatten().unwrap_or_default();
        reject(row, &|| format!("'{:.100}' {what} {data_type}", shown()));
    };
    if values.null_count() > given.logical_null_count() {
        (0..values.len())
            .filter(|row| values.is_null(*row) && given.is_valid(*row))
            .for_each(|row| fault(row, "is not a valid"));
    }

    let values = match values.as_string_view_opt().filter(|_| matches!(data_type, HiveType::Char(_))) {
        Some(texts) => {
            Arc::new(texts.iter().map(|text| Some(text?.trim_end_matches(' '))).collect::<StringViewArray>())
        }
        None => values,
    };
    // All rows are tried together first. In a nested value, a part that does not convert has become NULL.
    let problem = |start: usize, rows: usize| {
        let strict = Cast { zone, on_failure: OnFailure::Error };
        let is_lossy = to.is_nested() && strict.apply(&given.slice(start, rows), &to).is_err();
        if is_lossy { Some("is not a valid".into()) } else { bad_text(&values.slice(start, rows), data_type) }
    };
    if problem(0, values.len()).is_some() {
        (0..values.len()).for_each(|row| problem(row, 1).into_iter().for_each(|what| fault(row, &what)));
    }
    Ok(values)
}

/// What is wrong with some text in the values, at any depth. The type's name is to follow it.
fn bad_text(values: &ArrayRef, data_type: &HiveType) -> Option<String> {
    let items = |all: &ArrayRef, offsets: &[i32]| {
        all.slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize)
    };
    let texts = || values.as_string_view().iter().flatten();
    let longer_than = |limit| {
        texts().find(|text| text.len() > limit).map(|text| format!("has {} bytes, over the {limit} of", text.len()))
    };
    match data_type {
        HiveType::String => longer_than(MAX_STRING_SIZE as usize),
        HiveType::Varchar(limit) | HiveType::Char(limit) => longer_than(*limit as usize),
        HiveType::Json => texts().any(|text| !is_json(text)).then(|| "is not valid".into()),
        HiveType::Array(item) => {
            bad_text(&items(values.as_list::<i32>().values(), values.as_list::<i32>().offsets()), item)
        }
        HiveType::Map(key, value) => {
            let map = values.as_map();
            bad_text(&items(map.keys(), map.offsets()), key)
                .or_else(|| bad_text(&items(map.values(), map.offsets()), value))
        }
        HiveType::Struct(fields) => values
            .as_struct()
            .columns()
            .iter()
            .zip(fields)
            .find_map(|(values, field)| bad_text(values, &field.data_type)),
        _ => None,
    }
}
