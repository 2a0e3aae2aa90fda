//! Facts about the session, and values that are drawn afresh for each row.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::{Float64Array, Int64Array, StringViewArray};
use datafusion::common::{Result, ScalarValue};
use parking_lot::Mutex;

use crate::Typed;
use crate::call::Call;
use crate::kernel::check_size;
use crate::registry::{Definition, define};
use crate::rows::ok;
use crate::types::BIGINT;

pub const FUNCTIONS: &[Definition] = &[
    define("current_user session_user user logged_in_user()", "The session's user.", |call| {
        text(&call.context.session().user)
    }),
    define("current_database current_schema()", "The session's database.", |call| {
        text(&call.context.session().database)
    }),
    define("current_catalog()", "The name by which Spark knows a Hive catalog.", |_| text("spark_catalog")),
    define("current_timezone()", "The session's time zone.", |call| text(&call.context.zone().to_string())),
    define("version()", "The version of the server.", |call| text(&call.context.session().version)),
    define("current_timestamp now localtimestamp()", "When the statement began.", |call| {
        Ok(Typed::literal(ScalarValue::TimestampMicrosecond(Some(call.context.session().now.0), None)))
    }),
    define("current_date curdate()", "The day on which the statement began.", |call| {
        Ok(Typed::literal(ScalarValue::Date32(Some(call.context.zone().date(call.context.session().now).0))))
    }),
    define("rand random([seed])", "A random number from 0 up to, but not including, 1.", |call| {
        draw(call, fastrand::Rng::f64)
    }),
    define("randn([seed])", "A random number from the standard normal distribution.", |call| {
        draw(call, |random| (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos())
    }),
    define("randstr(length[, seed])", "A random string of letters and digits.", |mut call| {
        let random = generator(&mut call, 1)?;
        rows!(call.keep(1).volatile(true); |length: i32| {
            let mut random = random.lock();
            ok((0..check_size(length.max(0) as usize)?).map(|_| random.alphanumeric()).collect::<String>())
        })
    }),
    define("uuid()", "A random UUID, as text.", |call| {
        let uuids = |rows| StringViewArray::from_iter_values((0..rows).map(|_| uuid::Uuid::new_v4().to_string()));
        call.volatile(true).kernel(move |batch| Ok(Arc::new(uuids(batch.rows))))
    }),
    define("monotonically_increasing_id()", "A number that no other row gets.", |call| {
        let next = AtomicI64::new(call.context.lineage.first_id());
        call.volatile(true).kernel(move |batch| {
            let first = next.fetch_add(batch.rows as i64, Ordering::Relaxed);
            Ok(Arc::new(Int64Array::from_iter_values((first..).take(batch.rows))))
        })
    }),
];

fn text(value: &str) -> Result<Typed> {
    Ok(Typed::literal(value))
}

/// Seeded by the argument at `position`, if there is one.
pub fn generator(call: &mut Call, position: usize) -> Result<Mutex<fastrand::Rng>> {
    let seed = (call.count() > position).then(|| call.constant(position, &BIGINT)).transpose()?;
    let seed = seed.map_or_else(|| fastrand::u64(..), |seed| i64::try_from(seed).unwrap_or(0) as u64);
    Ok(Mutex::new(fastrand::Rng::with_seed(call.context.lineage.seed(seed))))
}

fn draw(mut call: Call, one: fn(&mut fastrand::Rng) -> f64) -> Result<Typed> {
    let random = generator(&mut call, 0)?;
    call.keep(0).volatile(true).kernel(move |batch| {
        let mut random = random.lock();
        Ok(Arc::new(Float64Array::from_iter_values((0..batch.rows).map(|_| one(&mut random)))))
    })
}
