//! Each short way against the plain one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringViewArray};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryConsumer, MemoryPool};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, IsNotNullExpr, IsNullExpr, LikeExpr, lit};
use datafusion::physical_expr::{PhysicalExprRef, conjunction};
use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::key_set::KeySet;
use crate::page::batch_of;
use crate::sieve::Sieve;
use crate::whole::Wholes;
use crate::{Groups, Page, Pages, Promised, Rows};

const ROWS: usize = 300;

/// Around a centre, and so far apart that each width of offset is met.
fn numbers() -> impl Strategy<Value = Vec<Option<i64>>> {
    let centres = select(&[0, -7, 19_000, i64::MAX, i64::MIN][..]);
    let spreads = select(&[1, 3, 128, 129, 32_768, 32_769, 1 << 22, 1 << 31, 1 << 40, i64::MAX][..]);
    (centres, spreads, select(&[0.01, 0.8, 0.9999][..])).prop_flat_map(|(centre, spread, share)| {
        let distance = prop_oneof![8 => -spread..spread, 1 => select(vec![-spread, spread - 1])];
        prop::collection::vec(
            prop::option::weighted(share, distance.prop_map(move |far| centre.saturating_add(far))),
            ROWS,
        )
    })
}

fn number_column() -> impl Strategy<Value = ArrayRef> {
    use DataType::*;
    let types =
        select(vec![Int8, Int32, Int64, Int64, Date32, Timestamp(TimeUnit::Microsecond, None), Decimal128(30, 2)]);
    (numbers(), types).prop_map(|(numbers, to)| {
        let numbers = Int64Array::from(numbers);
        let numbers = if to == Date32 { cast(&numbers, &Int32).unwrap() } else { Arc::new(numbers) };
        cast(&numbers, &to).unwrap()
    })
}

fn text_column() -> impl Strategy<Value = ArrayRef> {
    select(&["[ab]{0,2}", "a long string, [ab]{2}", "[abé]{0,30}"][..]).prop_flat_map(|pattern| {
        let texts = prop::collection::vec(prop::option::weighted(0.95, pattern), ROWS);
        texts.prop_map(|texts| Arc::new(StringViewArray::from(texts)) as ArrayRef)
    })
}

fn columns() -> impl Strategy<Value = Vec<ArrayRef>> {
    prop::collection::vec(prop_oneof![number_column(), text_column()], 1..4)
}

fn schema_of(columns: &[ArrayRef]) -> Arc<Schema> {
    let field = |(place, column): (usize, &ArrayRef)| Field::new(format!("c{place}"), column.data_type().clone(), true);
    Arc::new(Schema::new(columns.iter().enumerate().map(field).collect_vec()))
}

fn row_of(columns: &[ArrayRef], row: usize) -> Vec<ScalarValue> {
    columns.iter().map(|column| ScalarValue::try_from_array(column, row).unwrap()).collect()
}

fn condition(columns: &[ArrayRef], (place, kind, row): (usize, usize, usize)) -> PhysicalExprRef {
    use Operator::*;
    let place = place % columns.len();
    let column: PhysicalExprRef = Arc::new(Column::new(&format!("c{place}"), place));
    match kind {
        0 => Arc::new(IsNullExpr::new(column)),
        1 | 2 => Arc::new(IsNotNullExpr::new(column)),
        ..10 if columns[place].data_type().is_string() => {
            let pattern = ["%aab%", "%ab%éb%", "%bbbb%", "%%a%%", "%a_b%", "ab%", "%"][row % 7];
            Arc::new(LikeExpr::new(kind % 2 == 0, false, column, lit(ScalarValue::Utf8View(Some(pattern.into())))))
        }
        _ => {
            let operator = [Eq, NotEq, Lt, LtEq, Gt, GtEq][kind % 6];
            Arc::new(BinaryExpr::new(column, operator, lit(row_of(columns, row).swap_remove(place))))
        }
    }
}

fn key_set(keys: &[Option<i64>], memory: usize) -> KeySet {
    let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(memory));
    let mut set = KeySet::new(MemoryConsumer::new("test").register(&pool));
    keys.chunks(7).for_each(|keys| set.add(&Wholes::of(&Int64Array::from(keys.to_vec())).unwrap()));
    set
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(11), max_shrink_iters: 0, failure_persistence: None, ..ProptestConfig::with_cases(300)
    })]

    #[test]
    fn a_sieve_over_packed_pages_gives_what_a_filter_does(
        columns in columns(),
        terms in prop::collection::vec((0..3_usize, 0..16_usize, 0..ROWS), 0..4),
        start in 0..20_usize,
    ) {
        let (schema, predicate) = (schema_of(&columns), conjunction(terms.iter().map(|term| condition(&columns, *term))));
        let batch = batch_of(&schema, columns.clone(), ROWS).unwrap().slice(start, ROWS - start);
        let passes = predicate.evaluate(&batch).unwrap().into_array(ROWS - start).unwrap();
        let expected = filter_record_batch(&batch, passes.as_boolean()).unwrap();
        let mut sieve = Sieve::new(Some(&predicate), Vec::new(), &schema).unwrap();
        // The second time, it has put its tests in another order.
        for page in [Page::packed, Page::packed, Page::Plain] {
            let mut pages = Pages { columns: columns.iter().cloned().map(page).collect(), rows: Rows::Span(start..ROWS) };
            sieve.apply(&mut pages).unwrap();
            assert_eq!(pages.into_batch(Arc::clone(&schema)).unwrap(), expected, "{predicate}");
        }
    }

    #[test]
    fn a_key_set_passes_all_of_its_keys_and_while_they_are_close_no_other(
        keys in numbers(),
        added in 0..ROWS,
        memory in select(&[0, 1 << 17][..]),
    ) {
        let column: ArrayRef = Arc::new(Int64Array::from(keys.clone()));
        let known: HashSet<_> = keys[..added].iter().flatten().collect();
        let is_close = known.iter().minmax().into_option().is_none_or(|(least, most)| most.abs_diff(**least) < 1 << 18);
        let set = Promised::new(key_set(&keys[..added], memory).into());
        for page in [Page::packed, Page::Plain] {
            let mut pages = Pages { columns: vec![page(Arc::clone(&column))], rows: Rows::Span(0..ROWS) };
            Sieve::new(None, vec![(0, Arc::clone(&set))], &Schema::empty()).unwrap().apply(&mut pages).unwrap();
            let (members, others): (Vec<_>, Vec<_>) =
                pages.rows.gather(&keys, |key| key.unwrap()).into_iter().partition(|key| known.contains(key));
            assert_eq!(members, keys.iter().flatten().copied().filter(|key| known.contains(key)).collect_vec());
            assert!(others.is_empty() || !is_close);
        }
    }

    #[test]
    fn equal_keys_and_no_others_have_the_same_group(columns in columns(), batch_rows in select(&[1, 7, ROWS][..])) {
        let mut groups = Groups::new(&schema_of(&columns)).unwrap();
        let (mut expected, mut numbers) = (HashMap::new(), Vec::new());
        // Twice, so that each key is also looked up after the last change of the tables.
        for start in (0..ROWS).step_by(batch_rows).chain((0..ROWS).step_by(batch_rows)) {
            let keys = columns.iter().map(|column| column.slice(start, batch_rows.min(ROWS - start))).collect_vec();
            groups.number(&keys, &mut numbers).unwrap();
            assert_eq!(numbers.len(), keys[0].len());
            for (row, number) in numbers.iter().enumerate() {
                assert_eq!(number, expected.entry(format!("{:?}", row_of(&keys, row))).or_insert(*number));
            }
        }
        assert_eq!(groups.count(), expected.len());
        let keys = groups.into_keys().unwrap();
        assert_eq!(schema_of(&keys), schema_of(&columns));
        for (key, number) in expected {
            assert_eq!(format!("{:?}", row_of(&keys, number)), key);
        }
    }
}

#[test]
fn pages_of_close_numbers_and_of_few_strings_take_a_byte_a_row() {
    let numbers = Int64Array::from_iter_values((0..8192).map(|row| 1_000_000 + row % 3));
    let texts =
        StringViewArray::from_iter_values((0..8192).map(|row| format!("one of a few long strings: {}", row % 3)));
    for column in [cast(&numbers, &DataType::Decimal128(15, 0)).unwrap(), Arc::new(numbers), Arc::new(texts)] {
        assert!(Page::packed(column).size() < 9000);
    }
}
