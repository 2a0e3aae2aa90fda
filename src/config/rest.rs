//! The settings of the REST routes.

use std::num::NonZeroU16;
use std::time::Duration;

use bytesize::ByteSize;

use super::settings;

settings! {
    Rest

    /// The most JSON that POST /api/v1/sql answers with. A larger result is refused, and must be paged or streamed.
    "rest.max_result_size" max_result_size: ByteSize = "16MiB",
    /// A submitted query that has its outcome or first rows, and gets no calls for this long, is closed.
    "rest.idle_timeout" idle_timeout: Duration = "15m",
    /// How many submitted queries are kept for one user. At the limit, a new one replaces one that has been read.
    "rest.max_queries_per_user" max_queries_per_user: NonZeroU16 = 256,
}
