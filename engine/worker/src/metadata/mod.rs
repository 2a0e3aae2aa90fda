//! The metadata calls, with the columns that JDBC prescribes. A catalog's name counts only if it is one of ours.

mod types;

use skep_dialect::HiveType;
use skep_hive::column_type;
use skep_hms::Summary;
use skep_idl::Method;
use skep_idl::settings::FUNCTION_USAGE;
use skep_idl::tcli::{TGetColumnsReq, TGetFunctionsReq, TGetPrimaryKeysReq, TGetSchemasReq, TGetTablesReq};
use skep_metastore::warehouse::KeyModel;
use skep_metastore::{Snapshot, Table, TableName};
use skep_warehouse::definition::default_text;

use self::types::JdbcType;
use crate::catalog::{catalog_of, qualified};
use crate::error::{Error, Result};
use crate::pattern::Pattern;
use crate::result::{Listing, cell, row};
use crate::run::{Run, parse_request};

const TABLES: &str = "TABLE_CAT TABLE_SCHEM TABLE_NAME TABLE_TYPE REMARKS TYPE_CAT TYPE_SCHEM TYPE_NAME \
    SELF_REFERENCING_COL_NAME REF_GENERATION";
const COLUMNS: &str = "TABLE_CAT TABLE_SCHEM TABLE_NAME COLUMN_NAME DATA_TYPE:int TYPE_NAME COLUMN_SIZE:int \
    BUFFER_LENGTH:tinyint DECIMAL_DIGITS:int NUM_PREC_RADIX:int NULLABLE:int REMARKS COLUMN_DEF SQL_DATA_TYPE:int \
    SQL_DATETIME_SUB:int CHAR_OCTET_LENGTH:int ORDINAL_POSITION:int IS_NULLABLE SCOPE_CATALOG SCOPE_SCHEMA SCOPE_TABLE \
    SOURCE_DATA_TYPE:smallint IS_AUTO_INCREMENT";
const FUNCTIONS: &str = "FUNCTION_CAT FUNCTION_SCHEM FUNCTION_NAME REMARKS FUNCTION_TYPE:int SPECIFIC_NAME";
// KEQ_SEQ is how Hive spells it, and how Hue reads it.
const PRIMARY_KEYS: &str = "TABLE_CAT TABLE_SCHEM TABLE_NAME COLUMN_NAME KEQ_SEQ:int PK_NAME";
const CROSS_REFERENCE: &str = "PKTABLE_CAT PKTABLE_SCHEM PKTABLE_NAME PKCOLUMN_NAME FKTABLE_CAT FKTABLE_SCHEM \
    FKTABLE_NAME FKCOLUMN_NAME KEQ_SEQ:int UPDATE_RULE:int DELETE_RULE:int FK_NAME PK_NAME DEFERRABILITY:int";

impl Run {
    pub async fn metadata(&self, method: Method, request: &[u8]) -> Result<Listing> {
        match method {
            Method::GetCatalogs => Ok(self.get_catalogs()),
            Method::GetTableTypes => Ok(Listing::of_lines("TABLE_TYPE", ["TABLE", "VIEW"])),
            Method::GetTypeInfo => Ok(types::type_info()),
            Method::GetSchemas => self.get_schemas(parse_request(request)?).await,
            Method::GetTables => self.get_tables(parse_request(request)?).await,
            Method::GetColumns => self.get_columns(parse_request(request)?).await,
            Method::GetFunctions => {
                get_functions(parse_request(request)?, self.context.session.settings.contains_key(FUNCTION_USAGE))
            }
            Method::GetPrimaryKeys => self.get_primary_keys(parse_request(request)?).await,
            // No table can declare a foreign key.
            Method::GetCrossReference => Ok(Listing::new(CROSS_REFERENCE, [])),
            // With no wildcard, so that a new call does not compile until someone has decided what it may show.
            Method::OpenSession
            | Method::CloseSession
            | Method::SetClientInfo
            | Method::GetInfo
            | Method::ExecuteStatement
            | Method::GetOperationStatus
            | Method::CancelOperation
            | Method::CloseOperation
            | Method::GetResultSetMetadata
            | Method::FetchResults
            | Method::GetQueryId
            | Method::GetDelegationToken
            | Method::CancelDelegationToken
            | Method::RenewDelegationToken
            | Method::UploadData
            | Method::DownloadData => Err(Error::Internal(format!("{} does not start an operation", method.name()))),
        }
    }

    /// Hive has no catalogs, so there are none to tell apart until one is attached.
    fn get_catalogs(&self) -> Listing {
        let names = self.catalog_names();
        Listing::of_lines("TABLE_CAT", if names.len() > 1 { names } else { Vec::new() })
    }

    async fn get_schemas(&self, request: TGetSchemasReq) -> Result<Listing> {
        let databases =
            self.matching_databases(&mut self.snapshot().await?, request.catalog_name, &request.schema_name).await?;
        let rows = databases.iter().map(|database| split(database)).map(|(catalog, name)| row([name, catalog]));
        Ok(Listing::new("TABLE_SCHEM TABLE_CATALOG", rows))
    }

    async fn get_tables(&self, request: TGetTablesReq) -> Result<Listing> {
        let (wanted, mut snapshot) = (request.table_types.unwrap_or_default(), self.snapshot().await?);
        let names = Pattern::of_metadata(request.table_name.as_deref())?;
        let mut tables = Vec::new();
        for database in self.containers(&mut snapshot, request.catalog_name, &request.schema_name).await? {
            tables.extend(self.summaries(&mut snapshot, &database).await?);
        }
        tables.retain(|found| names.matches(&found.table));
        tables.sort_by_key(|found| rank(&found.database, &found.table, &request.schema_name, &request.table_name));
        let rows = tables.iter().filter_map(|Summary { database, table, is_view, is_external, comment }| {
            // The type to report, and Hive's own name for it.
            let types = match (is_view, is_external) {
                (true, _) => ["VIEW", "VIRTUAL_VIEW"],
                (_, true) => ["TABLE", "EXTERNAL_TABLE"],
                _ => ["TABLE", "MANAGED_TABLE"],
            };
            let is_wanted =
                wanted.is_empty() || wanted.iter().any(|name| types.iter().any(|t| t.eq_ignore_ascii_case(name)));
            let (catalog, database) = split(database);
            is_wanted.then(|| row([catalog, database, table, types[0], comment.as_deref().unwrap_or("")]))
        });
        Ok(Listing::new(TABLES, rows))
    }

    async fn get_columns(&self, request: TGetColumnsReq) -> Result<Listing> {
        let pattern = Pattern::of_metadata(request.column_name.as_deref())?;
        let (names, mut snapshot) = (Pattern::of_metadata(request.table_name.as_deref())?, self.snapshot().await?);
        let (mut tables, mut rows) = (Vec::new(), Vec::new());
        for database in self.containers(&mut snapshot, request.catalog_name, &request.schema_name).await? {
            tables.extend(self.tables(&mut snapshot, &database, &names).await?);
        }
        tables.sort_by_key(|Table { name, .. }| {
            rank(&name.database, &name.table, &request.schema_name, &request.table_name)
        });
        for Table { name, definition, .. } in tables {
            let (catalog, database) = split(&name.database);
            for (column, position) in
                definition.all_columns().zip(1..).filter(|(column, _)| pattern.matches(&column.name))
            {
                // A type that only Hive has must not hide the columns of every other table.
                let data_type = column_type(column).unwrap_or(HiveType::Void);
                let JdbcType { code, name: type_name, size, digits, radix } = JdbcType::of(&data_type);
                let mut cells = vec![
                    cell(catalog).filter(|_| !catalog.is_empty()),
                    cell(database),
                    cell(&name.table),
                    cell(&column.name),
                    cell(code),
                    cell(type_name),
                ];
                cells.extend([
                    size.and_then(cell),
                    None,
                    digits.and_then(cell),
                    radix.and_then(cell),
                    cell(u8::from(!column.traits.is_required)),
                    column.comment.clone(),
                ]);
                let is_nullable = cell(if column.traits.is_required { "NO" } else { "YES" });
                cells.extend([
                    default_text(&column.traits),
                    None,
                    None,
                    None,
                    cell(position),
                    is_nullable,
                    None,
                    None,
                    None,
                    None,
                    cell("NO"),
                ]);
                rows.push(cells);
            }
        }
        Ok(Listing::new(COLUMNS, rows))
    }

    /// The names are exact, and no patterns.
    async fn get_primary_keys(&self, request: TGetPrimaryKeysReq) -> Result<Listing> {
        let database = request.schema_name.unwrap_or_else(|| self.context.session.database.clone()).to_lowercase();
        let name = TableName { database, table: request.table_name.unwrap_or_default().to_lowercase() };
        let is_attached =
            request.catalog_name.is_some_and(|catalog| self.engine.storage.catalogs.contains_key(&catalog));
        let mut snapshot = self.snapshot().await?;
        let sight = self.sight(&mut snapshot, &name.database).await?;
        let table = snapshot.table(&name).await?.filter(|_| !is_attached).and_then(|table| sight.of(table));
        let layout = table.as_ref().and_then(|table| table.definition.tablets()).map(|tablets| &tablets.layout);
        let key = layout.filter(|layout| layout.model == KeyModel::Primary).into_iter().flat_map(|layout| &layout.key);
        let rows = key.zip(1..).map(|(column, place)| {
            vec![None, cell(&name.database), cell(&name.table), cell(column), cell(place), cell("PRIMARY")]
        });
        Ok(Listing::new(PRIMARY_KEYS, rows))
    }

    /// The catalog may also be given in front of the pattern, as `current_database()` has it.
    async fn matching_databases(
        &self,
        snapshot: &mut Snapshot,
        catalog: Option<String>,
        pattern: &Option<String>,
    ) -> Result<Vec<String>> {
        let known = self.catalog_names();
        let is_known = |name: &str| known.iter().any(|known| known == name);
        let (catalog, pattern) = match pattern.as_deref().and_then(|pattern| pattern.split_once('.')) {
            Some((catalog, pattern)) if is_known(catalog) => (Some(catalog), Some(pattern)),
            _ => (catalog.as_deref().filter(|name| is_known(name)), pattern.as_deref()),
        };
        let catalog = catalog.or(catalog_of(&self.context.session.database));
        let names = self.database_names(snapshot, catalog, &Pattern::of_metadata(pattern)?).await?;
        Ok(names.iter().map(|name| qualified(catalog, name)).collect())
    }

    /// The databases that match, and perhaps the one with no name, which holds the temporary views.
    async fn containers(
        &self,
        snapshot: &mut Snapshot,
        catalog: Option<String>,
        pattern: &Option<String>,
    ) -> Result<Vec<String>> {
        let mut databases = self.matching_databases(snapshot, catalog, pattern).await?;
        databases.extend(Pattern::of_metadata(pattern.as_deref())?.matches("").then(String::new));
        Ok(databases)
    }
}

/// A database's catalog, which is empty for our own, and its name there.
fn split(database: &str) -> (&str, &str) {
    database.split_once('.').unwrap_or(("", database))
}

/// An exact match comes first, because Hue does not escape the `_` in a name and takes the first row.
fn rank(database: &str, table: &str, asked_database: &Option<String>, asked_table: &Option<String>) -> (bool, bool) {
    let differs =
        |name: &str, asked: &Option<String>| asked.as_ref().is_none_or(|asked| !asked.eq_ignore_ascii_case(name));
    (differs(split(database).1, asked_database), differs(table, asked_table))
}

fn get_functions(request: TGetFunctionsReq, has_usage: bool) -> Result<Listing> {
    const RETURNS_NO_TABLE: i32 = 1;
    let pattern = Pattern::of_metadata(Some(&request.function_name))?;
    let functions = skep_functions::names().filter(|name| pattern.matches(name)).filter_map(skep_functions::find);
    let rows = functions.map(|f| {
        let specific = if has_usage { cell(f.usage()) } else { cell(f.name) };
        vec![None, None, cell(f.name), cell(f.description()), cell(RETURNS_NO_TABLE), specific]
    });
    Ok(Listing::new(FUNCTIONS, rows))
}
