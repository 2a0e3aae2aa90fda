//! The statements that only warehouse tables take.

use std::collections::BTreeMap;

use skep_metastore::warehouse::{Bound, KeyModel, Layout, Period, Traits};

use crate::{ColumnDefinition, IfExists, Name, Notes, PartitionSpec, PartitionValue, Query};

/// The last column of [`Aspect::Stored`].
pub const ADDRESS: &str = "$address";

/// What of a table a query reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Aspect {
    Rows,
    Partitions(PartitionNames),
    /// The rows as they are stored, each with its address, for DELETE and UPDATE.
    Stored(Option<PartitionNames>),
    /// SHOW PARTITIONS
    PartitionList {
        is_temporary: bool,
    },
    /// SHOW TABLETS
    TabletList,
}

impl Aspect {
    /// The SQL that asks for it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Rows => "SELECT",
            Self::Partitions(_) => "PARTITION with names",
            Self::Stored(_) => "DELETE or UPDATE",
            Self::PartitionList { .. } => "SHOW PARTITIONS FROM",
            Self::TabletList => "SHOW TABLETS",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartitionNames {
    pub is_temporary: bool,
    pub names: Vec<String>,
}

impl PartitionNames {
    /// Reads Hive's `PARTITION (a, b)` as names of partitions. `None` if it gives a value.
    pub fn of_spec(spec: PartitionSpec) -> Option<Self> {
        let names = spec.into_iter().map(|(name, value)| (value == PartitionValue::Dynamic).then_some(name));
        Some(Self { is_temporary: false, names: names.collect::<Option<_>>()? })
    }
}

#[derive(Debug)]
pub struct CreateTable {
    pub name: Name,
    pub if_exists: IfExists,
    /// Empty if they come from the query.
    pub columns: Vec<Column>,
    /// New names for the query's columns.
    pub renamed: Vec<String>,
    /// `None` without a key clause, in which case the layout's model means nothing.
    pub model: Option<KeyModel>,
    pub layout: Layout,
    pub partitions: Vec<NewPartitions>,
    pub notes: Notes,
    pub query: Option<Query>,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub definition: ColumnDefinition,
    pub traits: Traits,
}

#[derive(Debug)]
pub enum NewPartitions {
    One {
        name: String,
        values: Values,
        options: PartitionOptions,
    },
    /// START ... END ... EVERY
    Batch {
        start: String,
        end: String,
        step: Step,
    },
}

#[derive(Debug)]
pub enum Values {
    LessThan(Bound),
    Between(Bound, Bound),
    In(Vec<Vec<Option<String>>>),
}

#[derive(Debug, Clone, Copy)]
pub enum Step {
    Time(Period),
    Number(i128),
}

#[derive(Debug, Clone, Default)]
pub struct PartitionOptions {
    /// It must be the table's, if it is given.
    pub bucket_key: Option<Vec<String>>,
    pub buckets: Option<u32>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Debug)]
pub enum Alteration {
    AddPartitions {
        partitions: NewPartitions,
        is_temporary: bool,
        if_not_exists: bool,
        options: PartitionOptions,
    },
    DropPartitions {
        names: PartitionNames,
        if_exists: bool,
    },
    ReplacePartitions {
        formal: Vec<String>,
        temporary: Vec<String>,
        properties: BTreeMap<String, String>,
    },
    RenamePartition {
        from: String,
        to: String,
    },
    Truncate(Option<PartitionNames>),
    Swap(Name),
    /// With no names, every partition.
    Compact {
        depth: Depth,
        names: Vec<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// All rowsets but the oldest.
    Cumulative,
    Base,
}

/// DELETE or UPDATE.
#[derive(Debug)]
pub struct Modify {
    pub table: Name,
    /// Empty for DELETE. Each column has whether it is set to its default.
    pub assigned: Vec<(String, bool)>,
    /// It gives each row's address, and for UPDATE also its columns before that and the new values after.
    pub query: Query,
}
