//! The statements that have ended, on every gateway. All times are in microseconds since 1970.

use sqlx::{AnyPool, AssertSqlSafe};

use crate::database::Part;
use crate::{Address, Result};

static HISTORY: Part = Part {
    name: "history",
    versions: "history_versions",
    migrations: &[include_str!("../migrations/history/0001_statements.sql")],
    // A write that finds it locked is tried again later, and a reader may be waiting for that write.
    pragmas: "PRAGMA busy_timeout = 2000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL",
};

const COLUMNS: [&str; 8] = ["id", "created", "ended", "user_name", "account", "statement", "summary", "details"];
const ROWS_PER_INSERT: usize = 64;

/// No text may hold a NUL, which PostgreSQL refuses.
pub struct Entry {
    pub id: String,
    pub created: i64,
    pub ended: i64,
    pub user: String,
    /// The id of the user's password account, or empty.
    pub account: String,
    pub statement: String,
    /// What a list shows, in a form that the gateway defines.
    pub summary: String,
    /// The rest, likewise.
    pub details: String,
}

/// Which entries to list.
pub struct Selection<'a> {
    pub user: Option<&'a str>,
    pub account: Option<&'a str>,
    /// A part of the statement, in either case, or a whole id.
    pub search: &'a str,
    /// A start and an id.
    pub before: (i64, &'a str),
    pub ended_after: i64,
    pub limit: usize,
}

pub struct HistoryStore {
    pool: AnyPool,
}

type Row = (String, i64, i64, String, String, String, String, String);

impl HistoryStore {
    pub async fn open(address: &Address) -> Result<Self> {
        Ok(Self { pool: HISTORY.open(address).await? })
    }

    /// If it fails, it may be called again with the same entries.
    pub async fn add(&self, entries: &[Entry]) -> Result<()> {
        for entries in entries.chunks(ROWS_PER_INSERT) {
            let row = |row| (1..=COLUMNS.len()).map(move |column| format!("${}", row * COLUMNS.len() + column));
            let rows: Vec<_> = (0..entries.len()).map(|place| Vec::from_iter(row(place)).join(", ")).collect();
            let (columns, rows) = (COLUMNS.join(", "), rows.join("), ("));
            let sql = format!("INSERT INTO history ({columns}) VALUES ({rows}) ON CONFLICT DO NOTHING");
            let query = entries.iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, entry| {
                let query = query.bind(&entry.id).bind(entry.created).bind(entry.ended).bind(&entry.user);
                query.bind(&entry.account).bind(&entry.statement).bind(&entry.summary).bind(&entry.details)
            });
            query.execute(&self.pool).await?;
        }
        Ok(())
    }

    /// Keeps the `count` that ended last, of those that did so after `ended_after`.
    pub async fn trim(&self, count: u32, ended_after: i64) -> Result<()> {
        sqlx::query("DELETE FROM history WHERE ended <= $1").bind(ended_after).execute(&self.pool).await?;
        let query = sqlx::query(
            "DELETE FROM history WHERE ended <= (SELECT ended FROM history ORDER BY ended DESC LIMIT 1 OFFSET $1)",
        );
        query.bind(i64::from(count)).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn entry(&self, id: &str, ended_after: i64) -> Result<Option<Entry>> {
        let sql = format!("SELECT {} FROM history WHERE id = $1 AND ended > $2", COLUMNS.join(", "));
        Ok(sqlx::query_as(AssertSqlSafe(sql)).bind(id).bind(ended_after).fetch_optional(&self.pool).await?.map(entry))
    }

    /// The latest to start comes first. They have no details.
    pub async fn entries(&self, selection: &Selection<'_>) -> Result<Vec<Entry>> {
        let Selection { user, account, search, before: (created, id), ended_after, limit } = *selection;
        let query = sqlx::query_as(
            "SELECT id, created, ended, user_name, account, statement, summary, '' FROM history \
             WHERE (created, id) < ($1, $2) AND ended + 0 > $3 \
             AND ($4 = 0 OR user_name = $5) AND ($6 = 0 OR account = $7) \
             AND (id = $8 OR lower(statement) LIKE lower($9) ESCAPE '!') ORDER BY created DESC, id DESC LIMIT $10",
        );
        let query = query.bind(created).bind(id).bind(ended_after);
        let query = [user, account]
            .into_iter()
            .fold(query, |query, wanted| query.bind(i64::from(wanted.is_some())).bind(wanted.unwrap_or_default()));
        let pattern = format!("%{}%", search.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        let rows = query.bind(search).bind(pattern).bind(limit as i64).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(entry).collect())
    }
}

fn entry((id, created, ended, user, account, statement, summary, details): Row) -> Entry {
    Entry { id, created, ended, user, account, statement, summary, details }
}
