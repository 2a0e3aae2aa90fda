//! The type in which a field is read, where files disagree or the table wants it in another shape.

use arrow::datatypes::DataType::{self, *};
use skep_formats::is_readable;
use skep_functions::types::{self, MAX_PRECISION, STRING, children, digits};

/// The most digits that a double always holds exactly.
const DOUBLE_DIGITS: i32 = 15;

/// One in which every value of both keeps its meaning. `target` is the type of the column that gets them.
pub fn common_type(left: &DataType, right: &DataType, target: Option<&DataType>) -> Option<DataType> {
    let inside = |index: usize| {
        let (left, right) = (children(left)[index], children(right)[index]);
        // Only a whole field is cast. What is inside one must be read as the common type.
        common_type(left, right, None).filter(|common| is_readable(left, common) && is_readable(right, common))
    };
    let fits_double = |number: &DataType| {
        target.is_some_and(DataType::is_floating) || digits(number).is_none_or(|(all, _)| all <= DOUBLE_DIGITS)
    };
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Utf8, other) | (other, Utf8) if !other.is_nested() => Utf8,
        (Date32, other @ Timestamp(..)) | (other @ Timestamp(..), Date32) => other.clone(),
        (List(_), List(_)) => types::list(inside(0)?),
        (Map(..), Map(..)) => types::map(inside(0)?, inside(1)?),
        (Struct(ours), Struct(theirs)) => {
            let added = theirs.iter().filter(|field| ours.find(field.name()).is_none());
            let merged = ours.iter().chain(added).map(|field| {
                let other = theirs.find(field.name()).map_or(field, |(_, other)| other).data_type();
                let common = common_type(field.data_type(), other, None)?;
                (is_readable(field.data_type(), &common) && is_readable(other, &common)).then(|| (field.name(), common))
            });
            Struct(types::fields(merged.collect::<Option<Vec<_>>>()?))
        }
        _ if !left.is_numeric() || !right.is_numeric() => return None,
        _ if left.is_floating() || right.is_floating() => {
            (fits_double(left) && fits_double(right)).then_some(Float64)?
        }
        _ if left.is_integer() && right.is_integer() => if digits(left) > digits(right) { left } else { right }.clone(),
        _ => {
            let ((precision, scale), (other_precision, other_scale)) = (digits(left)?, digits(right)?);
            let (whole, scale) = ((precision - scale).max(other_precision - other_scale), scale.max(other_scale));
            (whole + scale <= MAX_PRECISION).then(|| types::decimal(whole + scale, scale))?
        }
    })
}

/// What a cast to `target` would get wrong is left to the reader: a cast takes a struct's fields by position, and
/// replaces bytes that are not UTF-8.
pub fn for_column(stored: &DataType, target: &DataType) -> DataType {
    let inside = |index: usize| for_column(children(stored)[index], children(target)[index]);
    match (stored, target) {
        (Null, _) if types::is_sketch(target) || *target == types::LARGEINT => Null,
        (Null, _) | (Binary, Utf8) => target.clone(),
        (List(_), List(_)) => types::list(inside(0)),
        (Map(..), Map(..)) => types::map(inside(0), inside(1)),
        (Struct(stored), Struct(wanted))
            if wanted.iter().any(|it| stored.find(&it.name().to_lowercase()).is_some()) =>
        {
            Struct(types::fields(wanted.iter().map(|field| {
                let name = field.name().to_lowercase();
                let found = stored.find(&name).map_or(&Null, |(_, found)| found.data_type());
                (name, for_column(found, field.data_type()))
            })))
        }
        _ => stored.clone(),
    }
}

/// As in a table's scan, only a string that is a whole column is a view.
pub fn in_query(stored: &DataType) -> DataType {
    if stored.is_string() { STRING } else { stored.clone() }
}
