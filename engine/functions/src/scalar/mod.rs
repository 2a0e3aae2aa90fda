//! The scalar functions, a file for each family.

mod array;
mod array_set;
mod bitwise;
mod cipher;
mod conditional;
mod conversion;
mod date;
mod digest;
mod encoding;
mod extract;
mod hash;
mod higher_order;
mod interval;
mod json;
mod map;
mod math;
mod number_format;
mod printf;
mod regex;
mod rounding;
mod search;
mod sequence;
mod session;
mod sketch;
mod string;
mod structs;
mod text_shape;
mod timestamp;
mod url;

pub use self::bitwise::width;
pub use self::higher_order::transform;
pub use self::sketch::coerce_to_whole;
pub use self::structs::{field_at, record};
use crate::registry::Definition;

pub const FAMILIES: &[&[Definition]] = &[
    array::FUNCTIONS,
    array_set::FUNCTIONS,
    bitwise::FUNCTIONS,
    cipher::FUNCTIONS,
    conditional::FUNCTIONS,
    conversion::FUNCTIONS,
    date::FUNCTIONS,
    digest::FUNCTIONS,
    encoding::FUNCTIONS,
    extract::FUNCTIONS,
    hash::FUNCTIONS,
    higher_order::FUNCTIONS,
    interval::FUNCTIONS,
    json::FUNCTIONS,
    map::FUNCTIONS,
    math::FUNCTIONS,
    number_format::FUNCTIONS,
    printf::FUNCTIONS,
    regex::FUNCTIONS,
    rounding::FUNCTIONS,
    search::FUNCTIONS,
    sequence::FUNCTIONS,
    session::FUNCTIONS,
    sketch::FUNCTIONS,
    string::FUNCTIONS,
    structs::FUNCTIONS,
    text_shape::FUNCTIONS,
    timestamp::FUNCTIONS,
    url::FUNCTIONS,
];
