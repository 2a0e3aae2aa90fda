//! The metadata calls, with the columns that JDBC prescribes. Hive has no catalogs, so a catalog's name is ignored.

mod types;

use skep_hive::column_type;
use skep_idl::Method;
use skep_idl::tcli::{TGetColumnsReq, TGetFunctionsReq, TGetSchemasReq, TGetTablesReq};
use skep_metastore::{Location, Table, TableKind};

use self::types::JdbcType;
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
            Method::GetCatalogs => Ok(Listing::new("TABLE_CAT", [])),
            Method::GetTableTypes => Ok(Listing::of_lines("TABLE_TYPE", ["TABLE", "VIEW"])),
            Method::GetTypeInfo => Ok(types::type_info()),
            Method::GetSchemas => self.get_schemas(parse_request(request)?).await,
            Method::GetTables => self.get_tables(parse_request(request)?).await,
            Method::GetColumns => self.get_columns(parse_request(request)?).await,
            Method::GetFunctions => get_functions(parse_request(request)?),
            // No table can declare a key.
            Method::GetPrimaryKeys => Ok(Listing::new(PRIMARY_KEYS, [])),
            Method::GetCrossReference => Ok(Listing::new(CROSS_REFERENCE, [])),
            _ => Err(Error::Internal(format!("{} does not start an operation", method.name()))),
        }
    }

    async fn get_schemas(&self, request: TGetSchemasReq) -> Result<Listing> {
        let pattern = Pattern::of_metadata(request.schema_name.as_deref())?;
        let names = self.snapshot().await?.database_names().await?;
        Ok(Listing::new(
            "TABLE_SCHEM TABLE_CATALOG",
            names.iter().filter(|name| pattern.matches(name)).map(|name| row([name, ""])),
        ))
    }

    async fn get_tables(&self, request: TGetTablesReq) -> Result<Listing> {
        let wanted = request.table_types.unwrap_or_default();
        let tables = self.matching_tables(request.schema_name, request.table_name).await?;
        let rows = tables.iter().filter_map(|Table { name, definition, .. }| {
            // The type to report, and Hive's own name for it.
            let types = match definition.kind {
                TableKind::View { .. } => ["VIEW", "VIRTUAL_VIEW"],
                TableKind::Hive { location: Location::Managed(_), .. } => ["TABLE", "MANAGED_TABLE"],
                TableKind::Hive { location: Location::External(_), .. } => ["TABLE", "EXTERNAL_TABLE"],
            };
            let is_wanted =
                wanted.is_empty() || wanted.iter().any(|name| types.iter().any(|t| t.eq_ignore_ascii_case(name)));
            let comment = definition.description.comment.as_deref().unwrap_or("");
            is_wanted.then(|| row(["", &name.database, &name.table, types[0], comment]))
        });
        Ok(Listing::new(TABLES, rows))
    }

    async fn get_columns(&self, request: TGetColumnsReq) -> Result<Listing> {
        let pattern = Pattern::of_metadata(request.column_name.as_deref())?;
        let mut rows = Vec::new();
        for Table { name, definition, .. } in self.matching_tables(request.schema_name, request.table_name).await? {
            for (column, position) in
                definition.all_columns().zip(1..).filter(|(column, _)| pattern.matches(&column.name))
            {
                let JdbcType { code, name: type_name, size, digits, radix } = JdbcType::of(&column_type(column)?);
                let mut cells = vec![
                    None,
                    cell(&name.database),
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
                    cell(1),
                    column.comment.clone(),
                ]);
                cells.extend([None, None, None, None, cell(position), cell("YES"), None, None, None, None, cell("NO")]);
                rows.push(cells);
            }
        }
        Ok(Listing::new(COLUMNS, rows))
    }

    /// An exact match comes first, because Hue does not escape the `_` in a name and takes the first row.
    async fn matching_tables(&self, database: Option<String>, table: Option<String>) -> Result<Vec<Table>> {
        let (databases, names) = (Pattern::of_metadata(database.as_deref())?, Pattern::of_metadata(table.as_deref())?);
        let mut snapshot = self.snapshot().await?;
        let mut tables = Vec::new();
        for database in snapshot.database_names().await?.iter().filter(|name| databases.matches(name)) {
            tables.extend(snapshot.tables(database).await?);
        }
        for name in self.context.session.temporary_views.keys().filter(|_| databases.matches("")) {
            tables.extend(self.temporary_table(name)?);
        }
        tables.retain(|table| names.matches(&table.name.table));
        let differs =
            |name: &str, asked: &Option<String>| asked.as_ref().is_none_or(|asked| !asked.eq_ignore_ascii_case(name));
        tables.sort_by_key(|found| (differs(&found.name.database, &database), differs(&found.name.table, &table)));
        Ok(tables)
    }
}

fn get_functions(request: TGetFunctionsReq) -> Result<Listing> {
    const RETURNS_NO_TABLE: i32 = 1;
    let pattern = Pattern::of_metadata(Some(&request.function_name))?;
    let functions = skep_functions::names().filter(|name| pattern.matches(name)).filter_map(skep_functions::find);
    Ok(Listing::new(
        FUNCTIONS,
        functions.map(|f| vec![None, None, cell(f.name), cell(f.description()), cell(RETURNS_NO_TABLE), cell(f.name)]),
    ))
}
