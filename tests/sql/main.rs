//! Runs each `.slt` file in this folder against a gateway of its own, through the Thrift port.
//!
//! `SKEP_SLT=views cargo test --test sql` runs only the files with that in their name. A row is printed with ` | `
//! between its cells. After `connection NAME`, the next record runs in another session of the same user. A query of
//! the form `COLUMNS OF <statement>` gives the result's column names and types in place of its rows.
//!
//! With a scheduler's HOST:PORT in `SKEP_SLT_CLUSTER`, every query runs on that cluster.

use std::path::Path;
use std::process::Stdio;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use skep_idl::tcli::*;
use skep_idl::{Cell, Client, Error};
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::Command;

const CLUSTER: &str = "SKEP_SLT_CLUSTER";
/// The gateways and their workers share the 100 connections that PostgreSQL allows by default.
const AT_ONCE: usize = 4;

#[tokio::test]
async fn every_slt_file_passes() {
    let chosen = std::env::var("SKEP_SLT").unwrap_or_default();
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql")).unwrap();
    let files: Vec<_> = files
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "slt"))
        .filter(|path| path.file_stem().unwrap().to_string_lossy().contains(&chosen))
        .collect();
    assert!(!files.is_empty(), "no .slt file has '{chosen}' in its name");
    let outcomes: Vec<_> = stream::iter(&files).map(|file| failures_in(file)).buffer_unordered(AT_ONCE).collect().await;
    let failures: Vec<_> = outcomes.into_iter().flat_map(Result::unwrap).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

async fn failures_in(file: &Path) -> Result<Vec<String>, Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let mut gateway = Command::new(env!("CARGO_BIN_EXE_skep"))
        .args(["serve", "--port", "0", "--set", "server.log_level=warn", "--set", "worker.spares=0", "--data-dir"])
        .arg(folder.path().join("data"))
        .args(["--set", &format!("metastore.url={}", new_metastore().await?)])
        .args(["--set", &format!("cluster.scheduler={}", std::env::var(CLUSTER).unwrap_or_default())])
        .env("TMPDIR", folder.path())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let welcome = BufReader::new(gateway.stdout.take().ok_or("no pipe")?).lines().next_line().await?;
    let address = welcome.as_ref().and_then(|line| line.split('/').nth(2)).ok_or("the gateway did not start")?;

    let mut runner = Runner::new(|| Session::open(address));
    let script = std::fs::read_to_string(file)?.replace("<tmp>", &folder.path().to_string_lossy());
    let mut failures = Vec::new();
    for record in sqllogictest::parse_with_name(&script, file.to_string_lossy())? {
        failures.extend(runner.run_async(record).await.err().map(|failure| failure.display(false).to_string()));
    }
    Ok(failures)
}

/// `tests/run` runs the files twice, the second time with a PostgreSQL server in this variable.
async fn new_metastore() -> Result<String, sqlx::Error> {
    let Ok(server) = std::env::var("SKEP_TEST_POSTGRES") else { return Ok(String::new()) };
    let name = format!("test_{}", uuid::Uuid::new_v4().simple());
    let mut connection = PgConnection::connect(&format!("{server}/postgres")).await?;
    connection.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await?;
    Ok(format!("{server}/{name}"))
}

struct Session {
    client: Client<TcpStream>,
    handle: Option<TSessionHandle>,
}

impl Session {
    async fn open(address: &str) -> Result<Self, Error> {
        let mut client = Client::login(TcpStream::connect(address).await?, "tester", "any").await?;
        let settings = std::env::var(CLUSTER).ok().map(|_| [("skep.execution".into(), "cluster".into())].into());
        let request = TOpenSessionReq::new(TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V11, None, None, settings);
        Ok(Self { handle: client.call(&request).await?.session_handle, client })
    }

    async fn rows(&mut self, operation: &TOperationHandle) -> Result<Vec<Vec<String>>, Error> {
        let mut rows = Vec::new();
        loop {
            let request = TFetchResultsReq::new(operation.clone(), TFetchOrientation::FETCH_NEXT, 1000, None);
            let page = self.client.call(&request).await?;
            check(page.status)?;
            match page.results.map(TRowSet::into_cells).filter(|page| !page.is_empty()) {
                Some(page) => rows.extend(page.into_iter().map(|row| row.into_iter().map(text).collect())),
                None => return Ok(rows),
            }
        }
    }

    async fn columns(&mut self, operation: &TOperationHandle) -> Result<Vec<Vec<String>>, Error> {
        const TYPES: &str = "boolean tinyint smallint int bigint float double string timestamp binary array map struct \
            union user decimal void date varchar char year_month day_time local_timestamp";
        let schema = self.client.call(&TGetResultSetMetadataReq::new(operation.clone())).await?.schema;
        let rows = schema.into_iter().flat_map(|schema| schema.columns).map(|column| {
            let TTypeEntry::PrimitiveEntry(entry) = &column.type_desc.types[0];
            let mut row = vec![column.column_name];
            row.extend(TYPES.split_whitespace().nth(entry.type_.0 as usize).map(str::to_owned));
            row.extend(entry.type_qualifiers.iter().flat_map(|all| all.qualifiers.values()).map(|value| match value {
                TTypeQualifierValue::I32Value(number) => number.to_string(),
                TTypeQualifierValue::StringValue(text) => text.clone(),
            }));
            row
        });
        Ok(rows.collect())
    }
}

#[async_trait]
impl AsyncDB for Session {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let described = sql.strip_prefix("COLUMNS OF ");
        let request =
            TExecuteStatementReq::new(self.handle.clone(), described.unwrap_or(sql).into(), None, false, None);
        let reply = self.client.call(&request).await?;
        check(reply.status)?;
        let operation = reply.operation_handle.ok_or(Error::Refused("no operation".into()))?;
        let output = if operation.has_result_set {
            let rows = if described.is_some() { self.columns(&operation).await } else { self.rows(&operation).await }?;
            DBOutput::Rows { types: Vec::new(), rows: rows.into_iter().map(|row| vec![row.join(" | ")]).collect() }
        } else {
            let status = self.client.call(&TGetOperationStatusReq::new(operation.clone(), None)).await?;
            DBOutput::StatementComplete(status.num_modified_rows.unwrap_or(0).max(0) as u64)
        };
        self.client.call(&TCloseOperationReq::new(operation)).await?;
        Ok(output)
    }

    async fn shutdown(&mut self) {}
}

fn check(status: TStatus) -> Result<(), Error> {
    status
        .error_message
        .map_or(Ok(()), |text| Err(Error::Refused(format!("{} {text}", status.sql_state.unwrap_or_default()))))
}

fn text(cell: Cell) -> String {
    match cell {
        Cell::Null => "NULL".into(),
        Cell::Boolean(value) => value.to_string(),
        Cell::Integer(value) => value.to_string(),
        Cell::Double(value) => format!("{value:?}"),
        Cell::Text(text) if text.is_empty() || text.ends_with(' ') => format!("'{text}'"),
        Cell::Text(text) => text.replace('\n', "\\n"),
        Cell::Binary(bytes) => format!("{bytes:?}"),
    }
}
