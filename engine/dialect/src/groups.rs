//! The statements on resource groups.

use skep_metastore::groups::Conditions;

/// As they are written, with keys in lower case. No key comes twice.
pub type Properties = Vec<(String, String)>;

#[derive(Debug)]
pub enum Statement {
    Create { name: String, if_not_exists: bool, classifiers: Vec<Conditions>, properties: Properties },
    Alter { name: String, change: Alteration },
    Drop { name: String, if_exists: bool },
    Show(Show),
}

#[derive(Debug)]
pub enum Alteration {
    AddClassifiers(Vec<Conditions>),
    /// By their ids.
    DropClassifiers(Vec<i64>),
    DropAllClassifiers,
    Set(Properties),
}

#[derive(Debug)]
pub enum Show {
    One(String),
    /// Those in which the user's statements can run.
    Own,
    All,
}
