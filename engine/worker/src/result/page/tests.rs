//! Whatever the encoder writes, the generated decoder must read back as the values that went in.

use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::compute::concat;
use chrono::DateTime;
use datafusion::common::ScalarValue;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use skep_idl::link::ArrowFormat;
use skep_idl::tcli::{TBinaryColumn, TColumn, TFetchResultsResp, TRowSet};
use skep_idl::{Cell, decode, encode};

use super::*;
use crate::result::schema;

const ROWS: usize = 40;

/// A value, and the cell that a client should get. The cell is worked out without the encoder's own text code.
type Case = (ScalarValue, Cell);

fn cases<T: std::fmt::Debug + 'static>(
    data_type: HiveType,
    values: impl Strategy<Value = T> + 'static,
    case: fn(T) -> Case,
) -> BoxedStrategy<(HiveType, Vec<Case>)> {
    let null = (ScalarValue::try_from(data_type.to_arrow()).unwrap(), Cell::Null);
    let value = proptest::option::of(values).prop_map(move |value| value.map_or(null.clone(), case));
    (Just(data_type), vec(value, ROWS)).boxed()
}

fn column() -> impl Strategy<Value = (HiveType, Vec<Case>)> {
    const MAX_DECIMAL: i128 = 10_i128.pow(38);
    prop_oneof![
        cases(HiveType::Void, Just(()), |()| (ScalarValue::Null, Cell::Null)),
        cases(HiveType::Boolean, any::<bool>(), |v| (v.into(), Cell::Boolean(v))),
        cases(HiveType::TinyInt, any::<i8>(), |v| (v.into(), Cell::Integer(v.into()))),
        cases(HiveType::SmallInt, any::<i16>(), |v| (v.into(), Cell::Integer(v.into()))),
        cases(HiveType::Int, any::<i32>(), |v| (v.into(), Cell::Integer(v.into()))),
        cases(HiveType::BigInt, any::<i64>(), |v| (v.into(), Cell::Integer(v))),
        cases(HiveType::Float, any::<f32>(), |v| (v.into(), Cell::Double(v.to_string().parse().unwrap()))),
        cases(HiveType::Double, any::<f64>(), |v| (v.into(), Cell::Double(v))),
        cases(HiveType::String, any::<String>(), |v| (v.as_str().into(), Cell::Text(v))),
        cases(HiveType::Char(4), "[aé]{0,4}", |v| {
            (v.as_str().into(), Cell::Text(v.chars().chain([' '; 4]).take(4).collect()))
        }),
        cases(HiveType::Binary, vec(any::<u8>(), 0..9), |v| (ScalarValue::Binary(Some(v.clone())), Cell::Binary(v))),
        cases(
            HiveType::Decimal { precision: 38, scale: 3 },
            prop_oneof![-2000..2000_i128, 1 - MAX_DECIMAL..MAX_DECIMAL],
            |v| {
                let text = format!("{}{}.{:03}", if v < 0 { "-" } else { "" }, v.abs() / 1000, v.abs() % 1000);
                (ScalarValue::Decimal128(Some(v), 38, 3), Cell::Text(text))
            }
        ),
        cases(HiveType::Date, -719_162..2_932_896, |v| {
            let date = DateTime::from_timestamp(i64::from(v) * 86_400, 0).unwrap().date_naive();
            (ScalarValue::Date32(Some(v)), Cell::Text(date.to_string()))
        }),
        cases(
            HiveType::Timestamp,
            (-62_000_000_000..250_000_000_000_i64, prop_oneof![Just(0), 0..1_000_000_i64]),
            |(s, us)| {
                let text = DateTime::from_timestamp(s, 0).unwrap().format("%F %T").to_string();
                let fraction = format!(".{us:06}");
                let cell = Cell::Text(text + fraction.trim_end_matches('0').trim_end_matches('.'));
                (ScalarValue::TimestampMicrosecond(Some(s * 1_000_000 + us), None), cell)
            }
        ),
        cases(HiveType::Array(Box::new(HiveType::String)), vec(any::<Option<String>>(), 0..4), |v| {
            let items: Vec<_> = v.iter().cloned().map(ScalarValue::Utf8).collect();
            let list = ScalarValue::new_list_nullable(&items, &HiveType::String.to_arrow());
            (ScalarValue::List(list), Cell::Text(serde_json::to_string(&v).unwrap()))
        }),
    ]
}

fn to_array(data_type: &HiveType, cases: &[Case]) -> ArrayRef {
    let mut arrays = vec![new_empty_array(&data_type.to_arrow())];
    arrays.extend(cases.iter().map(|(value, _)| value.to_array().unwrap()));
    concat(&arrays.iter().map(Arc::as_ref).collect::<Vec<_>>()).unwrap()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_page_decodes_to_the_values_that_went_in(
        table in vec(column(), 1..5),
        mut cuts in vec(0..=ROWS, 1..5),
        version in 0..=10,
        first_row in 0..1_usize << 40,
        has_more: bool,
        timestamp_as_string in any::<Option<bool>>(),
    ) {
        let columns: Vec<_> = table.iter().map(|(t, _)| Column { name: String::new(), data_type: t.clone() }).collect();
        let whole = RecordBatch::try_from_iter(table.iter().map(|(t, cases)| ("", to_array(t, cases)))).unwrap();
        cuts.sort_unstable();
        let batches: Vec<_> = cuts.windows(2).map(|cut| whole.slice(cut[0], cut[1] - cut[0])).collect();
        let by_column = version >= 5;

        let page = Page { columns: &columns, batches: &batches, first_row, has_more };
        let protocol = TProtocolVersion(version);
        let format = timestamp_as_string.filter(|_| by_column).map(ArrowFormat::new);
        let arrow = format.map(|format| ArrowPages::new(&schema::for_arrow(&columns, protocol), &format).unwrap());
        let bytes = arrow.as_ref().map_or_else(|| page.encode(protocol), |arrow| page.encode_as_arrow(arrow)).unwrap();
        let reply: TFetchResultsResp = decode(&bytes).unwrap();

        prop_assert_eq!(&encode(&reply)[..], &bytes[..]);
        prop_assert!(reply.status.is_success());
        prop_assert_eq!(reply.has_more_rows, Some(has_more));
        let page = reply.results.unwrap();
        prop_assert_eq!(page.start_row_offset, first_row as i64);
        let width = if arrow.is_some() { 1 } else { columns.len() };
        prop_assert_eq!(page.columns.as_ref().map(Vec::len), by_column.then_some(width));
        let expected = |row: usize| table.iter().map(move |(_, cases)| match &cases[row].1 {
            Cell::Binary(bytes) if !by_column => Cell::Text(String::from_utf8_lossy(bytes).into()),
            cell => cell.clone(),
        });
        let expected: Vec<Vec<_>> = (cuts[0]..cuts[cuts.len() - 1]).map(|row| expected(row).collect()).collect();
        let cells = match arrow {
            Some(arrow) => arrow.read(page).unwrap(),
            None => page.into_cells(),
        };
        prop_assert_eq!(cells, expected);
    }
}

#[test]
fn a_damaged_arrow_page_is_an_error() {
    let values = Arc::new(arrow::array::StringArray::from(vec![Some("wax"), None]));
    let batches = [RecordBatch::try_from_iter([("", values as ArrayRef)]).unwrap()];
    let columns = [Column { name: String::new(), data_type: HiveType::String }];
    let arrow = ArrowPages::new(&schema::for_arrow(&columns, TProtocolVersion(9)), &ArrowFormat::new(false)).unwrap();
    let message = arrow.write(&columns, &batches).unwrap();
    let read = |bytes: &[u8]| {
        let column = TColumn::BinaryVal(TBinaryColumn::new(vec![bytes.to_vec()], Vec::new()));
        arrow.read(TRowSet::new(0, Vec::new(), vec![column], None, None))
    };

    assert_eq!(read(&message).unwrap(), [[Cell::Text("wax".into())], [Cell::Null]]);
    assert!((0..message.len()).all(|length| read(&message[..length]).is_err()));
}

#[test]
fn a_null_bitmap_never_ends_in_a_newline_or_marks_a_row_past_the_last() {
    let values = Arc::new(arrow::array::Int32Array::from(vec![Some(1), None, Some(1), None]));
    let batches = [RecordBatch::try_from_iter([("", values as ArrayRef)]).unwrap()];
    let columns = [Column { name: String::new(), data_type: HiveType::Int }];
    let page = Page { columns: &columns, batches: &batches, first_row: 0, has_more: false };

    let reply: TFetchResultsResp = decode(&page.encode(TProtocolVersion(5)).unwrap()).unwrap();

    let [TColumn::I32Val(column)] = &reply.results.unwrap().columns.unwrap()[..] else { panic!("not one INT column") };
    assert_eq!(column.nulls, [b'\n', 0]);
}
