//! Tells in a few microseconds whether a SQLite database has changed. A query through the pool takes two other threads.

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};

use crate::Address;
use crate::database::Part;

/// It stays the same for as long as nothing is committed, by any process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Edition(i64);

/// A connection that never writes, since SQLite counts only the commits of others. `None` for PostgreSQL.
#[derive(Debug)]
pub struct Editions(Option<Mutex<Connection>>);

impl Editions {
    /// For a part that is open.
    pub fn of(part: &Part, address: &Address) -> Self {
        let Address::Sqlite(folder) = address else { return Self(None) };
        let connection = Connection::open_with_flags(part.file_in(folder), OpenFlags::SQLITE_OPEN_READ_WRITE);
        let impatient = connection.ok().filter(|connection| connection.busy_timeout(Default::default()).is_ok());
        Self(impatient.map(Mutex::new))
    }

    /// `None` if that cannot be told without waiting, in which case the database must be read.
    pub fn current(&self) -> Option<Edition> {
        let connection = self.0.as_ref()?.lock();
        connection.prepare_cached("PRAGMA data_version").ok()?.query_row([], |row| row.get(0)).ok().map(Edition)
    }
}
