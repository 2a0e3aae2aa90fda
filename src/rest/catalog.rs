//! Databases, tables, columns and functions, from the metadata calls that a JDBC driver makes.

use axum::http::{StatusCode, Uri};
use axum::response::Response;
use serde::Serialize;
use serde_json::json;
use skep_idl::settings::FUNCTION_USAGE;
use skep_idl::tcli::{TGetColumnsReq, TGetFunctionsReq, TGetSchemasReq, TGetTablesReq};
use skep_idl::{Cell, OWN_CATALOG, encode};
use skep_metastore::syncs::Scalar;

use super::running::{Context, Running};
use super::{Actor, Refusal, Result, Segments, json, parameters};
use crate::operation::Request;
use crate::rows::{text, type_name};

const MAX_ROWS: usize = 100_000;
const EVERY_NAME: &str = "%";
const TEMPORARY_VIEW: &str = "TEMPORARY VIEW";

#[derive(Serialize)]
struct Described {
    name: String,
    #[serde(rename = "type")]
    kind: String,
    comment: Option<String>,
}

pub async fn databases(actor: Actor, uri: Uri) -> Result<Response> {
    let [catalog, session] = parameters(&uri, ["catalog", "session"])?;
    let browser = Browser::new(&actor, session.text, catalog.text.as_deref())?;
    let prefix = if browser.catalog == OWN_CATALOG { String::new() } else { format!("{}.", browser.catalog) };
    let names = browser.databases(EVERY_NAME.into()).await?;
    let databases: Vec<_> = names.iter().map(|name| json!({ "name": format!("{prefix}{name}") })).collect();
    Ok(json(&json!({ "databases": databases, "catalogs": Vec::from_iter(actor.gateway.config.catalogs.keys()) })))
}

pub async fn tables(actor: Actor, Segments(path): Segments<String>, uri: Uri) -> Result<Response> {
    let (browser, database) = Browser::of_database(&actor, &uri, &path)?;
    let mut tables = browser.tables(database, EVERY_NAME.into()).await?;
    if tables.is_empty() && browser.databases(exactly(database)).await?.is_empty() {
        return Err(Refusal::new(StatusCode::NOT_FOUND, format!("There is no database {path:.300}")));
    }
    let mut views = browser.temporary_views().await?;
    views.retain(|view| tables.iter().all(|table| table.name != view.name));
    tables.extend(views);
    Ok(json(&json!({ "tables": tables })))
}

pub async fn table(actor: Actor, Segments((path, name)): Segments<(String, String)>, uri: Uri) -> Result<Response> {
    let (browser, database) = Browser::of_database(&actor, &uri, &path)?;
    let missing = || Refusal::new(StatusCode::NOT_FOUND, format!("There is no table {name:.300} in {path:.300}"));
    let (table, database) = match browser.tables(database, exactly(&name)).await?.pop() {
        Some(table) => (table, database),
        // Those are in the database with no name.
        None => {
            let mut views = browser.temporary_views().await?.into_iter();
            (views.find(|view| view.name.eq_ignore_ascii_case(&name)).ok_or_else(missing)?, "")
        }
    };
    let columns = browser.columns(database, &table.name).await?;
    Ok(json(&json!({ "name": table.name, "type": table.kind, "comment": table.comment, "columns": columns })))
}

pub async fn functions(actor: Actor, uri: Uri) -> Result<Response> {
    let [] = parameters(&uri, [])?;
    let settings = [(FUNCTION_USAGE.to_owned(), Scalar(Some(true.to_string())))].into();
    let request = TGetFunctionsReq::new(None, None, None, EVERY_NAME.into());
    let rows = call(&actor, Context { settings, ..Context::default() }, request).await?;
    let function = |row: &Row| json!({ "name": row.text(3), "usage": row.text(6), "description": row.text(4) });
    Ok(json(&json!({ "functions": Vec::from_iter(rows.iter().map(function)) })))
}

/// One user's view of one catalog.
struct Browser<'a> {
    actor: &'a Actor,
    session: Option<String>,
    catalog: String,
}

impl<'a> Browser<'a> {
    fn new(actor: &'a Actor, session: Option<String>, catalog: Option<&str>) -> Result<Self> {
        let catalog = catalog.unwrap_or(OWN_CATALOG).to_lowercase();
        if catalog != OWN_CATALOG && !actor.gateway.config.catalogs.contains_key(&catalog) {
            return Err(Refusal::new(StatusCode::NOT_FOUND, format!("There is no catalog {catalog:.100}")));
        }
        Ok(Self { actor, session, catalog })
    }

    /// For `[catalog.]database`, with the database's name in its catalog.
    fn of_database<'p>(actor: &'a Actor, uri: &Uri, path: &'p str) -> Result<(Self, &'p str)> {
        let [session] = parameters(uri, ["session"])?;
        let (catalog, database) = path.split_once('.').map_or((None, path), |(catalog, name)| (Some(catalog), name));
        if database.is_empty() {
            return Err(Refusal::invalid("The database has no name"));
        }
        Ok((Self::new(actor, session.text, catalog)?, database))
    }

    async fn databases(&self, pattern: String) -> Result<Vec<String>> {
        let rows = call(self.actor, self.context(), TGetSchemasReq::new(None, self.catalog.clone(), pattern)).await?;
        Ok(rows.iter().map(|row| row.text(1)).collect())
    }

    async fn tables(&self, database: &str, pattern: String) -> Result<Vec<Described>> {
        let request = TGetTablesReq::new(None, self.catalog.clone(), exactly(database), pattern, None);
        let rows = call(self.actor, self.context(), request).await?;
        let table = |row: &Row| Described { name: row.text(3), kind: row.text(4), comment: row.comment(5) };
        Ok(rows.iter().filter(|row| row.is_in(database)).map(table).collect())
    }

    async fn columns(&self, database: &str, table: &str) -> Result<Vec<Described>> {
        let request = TGetColumnsReq::new(None, self.catalog.clone(), exactly(database), exactly(table), None);
        let rows = call(self.actor, self.context(), request).await?;
        let column = |row: &Row| Described {
            name: row.text(4),
            kind: type_name(&row.text(6), row.text(7).parse().ok(), row.text(9).parse().ok()),
            comment: row.comment(12),
        };
        Ok(rows.iter().filter(|row| row.is_in(database) && row.text(3) == table).map(column).collect())
    }

    /// No pattern picks only these, but the session has their names.
    async fn temporary_views(&self) -> Result<Vec<Described>> {
        let Some(id) = &self.session else { return Ok(Vec::new()) };
        let names = self.actor.session(id).await?.state().temporaries.into_keys().filter(|name| !name.contains('.'));
        Ok(names.map(|name| Described { name, kind: TEMPORARY_VIEW.into(), comment: None }).collect())
    }

    fn context(&self) -> Context {
        Context { session: self.session.clone(), ..Context::default() }
    }
}

async fn call<R: skep_idl::Request>(actor: &Actor, context: Context, request: R) -> Result<Vec<Row>> {
    let running = Running::start(actor, context, Request::metadata(R::METHOD, encode(&request))).await?;
    let page = running.page(0, MAX_ROWS).await?;
    if page.next.is_some() {
        return Err(Refusal::invalid("The list is too long for one answer. Query information_schema for it"));
    }
    Ok(page.rows().cloned().map(Row).collect())
}

/// Its columns are numbered from 1, as JDBC's documentation has them.
struct Row(Vec<Cell>);

impl Row {
    fn text(&self, column: usize) -> String {
        self.0.get(column - 1).and_then(text).unwrap_or_default()
    }

    fn comment(&self, column: usize) -> Option<String> {
        Some(self.text(column)).filter(|comment| !comment.is_empty())
    }

    fn is_in(&self, database: &str) -> bool {
        self.text(2).to_lowercase() == database.to_lowercase()
    }
}

/// The pattern that matches only this name.
fn exactly(name: &str) -> String {
    name.chars().flat_map(|c| "\\%_*.".contains(c).then_some('\\').into_iter().chain([c])).collect()
}
