//! The small TPC-H database of `skep serve --demo`.

use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatchReader;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::LogicalPlanBuilder;
use skep_dialect::{CreateTable, HiveType, IfExists, Name, Notes, Planned};
use skep_idl::link::{Context, SessionState};
use skep_idl::tcli::TProtocolVersion;
use tpchgen::distribution::Distributions;
use tpchgen::generators::*;
use tpchgen::text::TextPool;
use tpchgen_arrow::*;

use crate::engine::Engine;
use crate::error::Result;
use crate::operation::Operation;
use crate::run::Run;

const DATABASE: &str = "tpch";
const SCALE: f64 = 0.01;

/// The words for comments. The standard pool is 300 MB, and takes longer to make than all the tables.
static TEXT: LazyLock<TextPool> = LazyLock::new(|| TextPool::new(1 << 20, Distributions::static_default()));

/// Makes whichever of the tables are not there yet.
pub async fn create(engine: Arc<Engine>) -> Result<()> {
    let run = || {
        let session = SessionState::new(DATABASE.into(), Default::default(), Default::default());
        let protocol = TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V11;
        let context =
            Context::new(Vec::new(), "demo".into(), protocol, session, 1, None, String::new(), None, None, None);
        Run {
            engine: Arc::clone(&engine),
            operation: Arc::new(Operation::new(tracing::Span::none())),
            context,
            claim: None,
        }
    };
    let notes = Notes { comment: Some(format!("TPC-H at scale {SCALE}")), ..Notes::default() };
    run().create_database(DATABASE, true, notes).await?;
    let existing = run().snapshot().await?.tables(DATABASE).await?;

    for (table, generate) in
        TABLES.into_iter().filter(|(name, _)| existing.iter().all(|table| table.name.table != *name))
    {
        let name = Name { database: None, table: table.into(), written: table.into() };
        let statement = CreateTable::plain(name, IfExists::Keep);
        let rows = as_query(generate())?;
        run().create_table_from(statement, Some(rows)).await?;
    }
    Ok(())
}

fn as_query(rows: Box<dyn RecordBatchReader>) -> Result<Planned> {
    let schema = rows.schema();
    let columns =
        schema.fields().iter().map(|field| Ok((field.name().clone(), HiveType::of_arrow(field.data_type())?)));
    let columns = columns.collect::<Result<_>>()?;
    let table = MemTable::try_new(schema, vec![rows.collect::<std::result::Result<_, _>>()?])?;
    Ok(Planned { plan: LogicalPlanBuilder::scan("rows", provider_as_source(Arc::new(table)), None)?.build()?, columns })
}

macro_rules! table {
    ($name:literal, $arrow:ident, $generator:ident $(, $argument:expr)*) => {
        ($name, || {
            let distributions = Distributions::static_default();
            Box::new($arrow::new($generator::new_with_distributions_and_text_pool($($argument,)* distributions, &TEXT)))
        })
    };
}

type Generate = fn() -> Box<dyn RecordBatchReader>;

const TABLES: [(&str, Generate); 8] = [
    table!("region", RegionArrow, RegionGenerator),
    table!("nation", NationArrow, NationGenerator),
    table!("supplier", SupplierArrow, SupplierGenerator, SCALE, 1, 1),
    table!("customer", CustomerArrow, CustomerGenerator, SCALE, 1, 1),
    table!("part", PartArrow, PartGenerator, SCALE, 1, 1),
    ("partsupp", || Box::new(PartSuppArrow::new(PartSuppGenerator::new_with_text_pool(SCALE, 1, 1, &TEXT)))),
    table!("orders", OrderArrow, OrderGenerator, SCALE, 1, 1),
    table!("lineitem", LineItemArrow, LineItemGenerator, SCALE, 1, 1),
];
