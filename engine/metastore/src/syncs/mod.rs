//! A request to copy a Hive table's partitions into a warehouse table. It is the body of `POST /api/v1/syncs`, and is
//! stored in its job, so its shape is both an interface and a storage format.

mod json;

use serde::{Deserialize, Deserializer, Serialize, de};

pub use self::json::{Named, Scalar};
use self::json::{flag_or_object, text_or_object};
use crate::jobs::{Job, Kind, Lane, LoadOptions, Submitter};
use crate::warehouse::KeyModel;
use crate::{DEFAULT_PARTITION, TableName, partition_values};

/// As many as one statement may create.
pub const MAX_PARTITIONS: usize = 4096;
const MAX_NAME_LENGTH: usize = 1024;
const MAX_LABEL_LENGTH: usize = 128;
const MAX_BUCKETS: u32 = 1024;
const DEFAULT_DATABASE: &str = "default";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub source: Path,
    pub target: Path,
    /// `None` for all that the source has.
    pub partitions: Option<Vec<Selector>>,
    /// For a column of the target, what fills it if that is not the source's column of its name.
    #[serde(default)]
    pub columns: Named<Mapping>,
    /// For a column of the target, its value wherever the source has none.
    #[serde(default)]
    pub defaults: Named<Scalar>,
    /// How to create the target, if it does not exist.
    #[serde(default, deserialize_with = "flag_or_object")]
    pub create: Option<NewTable>,
    /// Whether a partition of the target may be replaced although it holds rows of other Hive partitions.
    #[serde(default)]
    pub overwrite_other_rows: bool,
    pub label: Option<String>,
    /// Those of a load.
    #[serde(default)]
    pub properties: Named<Scalar>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewTable {
    pub model: KeyModel,
    pub key: Vec<String>,
    /// `None` for the partition columns of the source.
    pub partition_by: Option<Vec<String>>,
    pub distributed_by: Vec<String>,
    pub buckets: Option<u32>,
    pub properties: Named<Scalar>,
}

impl Request {
    /// Fails for the mistakes that show without a look at any table.
    pub fn into_job(self, user: String) -> Result<Job, String> {
        self.check()?;
        let options = self.options()?;
        if options.is_partial || options.merge_condition.is_some() {
            return Err("A sync replaces rows whole, so it takes neither partial_update nor merge_condition".into());
        }
        let label = self.label.clone().unwrap_or_else(new_label);
        let (database, request) = (self.target.0.database.clone(), serde_json::json!(self));
        let submitter = Submitter { user, database: DEFAULT_DATABASE.into(), ..Submitter::default() };
        let lane = Lane { name: format!("table {}", self.target.0), width: 1 };
        let mut job = Job { lane, ..Job::new(Kind::Sync, database, label, submitter, request) };
        options.schedule(&mut job);
        Ok(job)
    }

    pub fn of(job: &Job) -> crate::Result<Self> {
        // Through text, which is what keeps a number's digits.
        Ok(serde_json::from_str(&job.request.to_string())?)
    }

    pub fn options(&self) -> Result<LoadOptions, String> {
        LoadOptions::read(&self.properties.texts(), None)
    }

    fn check(&self) -> Result<(), String> {
        let (selectors, create) = (self.partitions.as_ref(), self.create.as_ref());
        Err(if selectors.is_some_and(Vec::is_empty) {
            "partitions is empty. Leave it out to copy every partition".into()
        } else if selectors.is_some_and(|all| all.len() > MAX_PARTITIONS) {
            format!("partitions has more than the limit of {MAX_PARTITIONS} entries")
        } else if create.is_some_and(|table| table.model == KeyModel::Aggregate) {
            "create.model: a sync cannot create an aggregate table. Create it with SQL first".into()
        } else if create.is_some_and(|table| table.model != KeyModel::Duplicate && table.key.is_empty()) {
            "create.key must list the columns of a unique or primary key".into()
        } else if create.and_then(|table| table.buckets).is_some_and(|count| !(1..=MAX_BUCKETS).contains(&count)) {
            format!("create.buckets must be from 1 to {MAX_BUCKETS}")
        } else if self.label.as_ref().is_some_and(|label| !is_name(label, MAX_LABEL_LENGTH)) {
            format!("label must be of 1 to {MAX_LABEL_LENGTH} letters, digits and underscores")
        } else if self.target.0.database.contains('.') {
            format!("target: {} is in an attached catalog, which has no warehouse tables", self.target.0)
        } else {
            return Ok(());
        })
    }
}

pub fn new_label() -> String {
    format!("sync_{}", uuid::Uuid::new_v4().simple())
}

fn is_name(name: &str, limit: usize) -> bool {
    (1..=limit).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// `[[catalog.]database.]table`
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Path(pub TableName);

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.split('.').count() > 3 || !text.split('.').all(|name| is_name(name, MAX_NAME_LENGTH)) {
            return Err(format!("'{text:.100}' is not database.table, in letters, digits and underscores"));
        }
        let text = text.to_lowercase();
        let (database, table) = text.rsplit_once('.').unwrap_or((DEFAULT_DATABASE, &text));
        // One table must have one spelling, by which its syncs take turns.
        let database =
            ["skep.", "spark_catalog."].iter().find_map(|own| database.strip_prefix(own)).unwrap_or(database);
        Ok(Self(TableName { database: database.into(), table: table.into() }))
    }
}

impl From<Path> for String {
    fn from(path: Path) -> Self {
        path.0.to_string()
    }
}

/// Values for some or all of the source's partition columns: `{"ds": "2025-03-14"}`, or in Hive's way `"ds=2025-03-14"`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Selector(pub Named<Scalar>);

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut values = text_or_object(deserializer, |text| {
            if !text.split('/').all(|part| part.split_once('=').is_some_and(|(_, value)| !value.is_empty())) {
                return Err(format!("'{text:.100}' is not a partition's name, such as ds=2025-03-14/region=PT"));
            }
            Named::new(partition_values(text).map(|(column, value)| (column, Scalar(value))))
        })?;
        // Most often a scheduler's variable that was not set.
        if values.0.is_empty() || values.0.values().any(|value| value.0.as_deref() == Some("")) {
            return Err(de::Error::custom("a partition needs values that are not empty. Hive's default one has null"));
        }
        values.0.values_mut().for_each(|value| drop(value.0.take_if(|text| text == DEFAULT_PARTITION)));
        Ok(Self(values))
    }
}

/// A column of the source, perhaps under a function: `"visitor"`, or `{"column": "visitor", "function": "hll_hash"}`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Mapping {
    pub column: String,
    pub function: Option<Function>,
}

impl Serialize for Mapping {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.function.is_none() { self.column.serialize(serializer) } else { Self::serialize(self, serializer) }
    }
}

impl<'de> Deserialize<'de> for Mapping {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct Object(#[serde(with = "Mapping")] Mapping);
        let bare = |column: &str| Ok(Object(Self { column: column.into(), function: None }));
        let Object(Self { column, function }) = text_or_object(deserializer, bare)?;
        Ok(Self { column: column.to_lowercase(), function })
    }
}

/// Those that make the values of BITMAP and HLL columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    ToBitmap,
    BitmapHash,
    BitmapDict,
    HllHash,
}

impl Function {
    pub fn name(self) -> &'static str {
        match self {
            Self::ToBitmap => "to_bitmap",
            Self::BitmapHash => "bitmap_hash",
            Self::BitmapDict => "bitmap_dict",
            Self::HllHash => "hll_hash",
        }
    }
}
