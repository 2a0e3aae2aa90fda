//! The statements on materialized views.

use std::collections::BTreeMap;

use skep_metastore::views::Conversion;
use skep_metastore::warehouse::Layout;

use crate::{Name, Notes, Query};

#[derive(Debug)]
pub enum Statement {
    Create(Box<Create>),
    Refresh {
        name: Name,
        /// START and END.
        range: Option<(String, String)>,
        is_forced: bool,
        /// WITH SYNC MODE
        waits: bool,
    },
    CancelRefresh(Name),
    Alter {
        name: Name,
        change: Alteration,
    },
    Drop {
        name: Name,
        if_exists: bool,
    },
    Show {
        database: Option<String>,
        filter: Option<NameFilter>,
    },
    ShowCreate(Name),
}

impl Statement {
    pub fn has_result_set(&self) -> bool {
        matches!(self, Self::Refresh { .. }) || !self.writes()
    }

    pub fn writes(&self) -> bool {
        !matches!(self, Self::Show { .. } | Self::ShowCreate(_))
    }
}

#[derive(Debug)]
pub struct Create {
    pub name: Name,
    pub if_not_exists: bool,
    /// Each with its comment. Empty if the query names them.
    pub columns: Vec<(String, Option<String>)>,
    pub notes: Notes,
    pub scheme: Scheme,
    pub is_deferred: bool,
    /// PARTITION BY: one of the view's columns, and the function around it.
    pub partitioning: Option<(String, Option<Conversion>)>,
    /// Only its order and distribution are set.
    pub layout: Layout,
    pub query: Query,
    pub query_text: String,
}

/// When a view is refreshed without being asked.
#[derive(Debug, Default)]
pub enum Scheme {
    #[default]
    Manual,
    OnChange,
    Every {
        start: Option<String>,
        seconds: i64,
    },
}

impl Scheme {
    /// The units of EVERY, with their seconds.
    pub const UNITS: [(&str, i64); 4] = [("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1)];
}

#[derive(Debug)]
pub enum Alteration {
    Activate,
    Deactivate,
    Rename(Name),
    Swap(Name),
    Refresh(Scheme),
    Set(BTreeMap<String, String>),
}

#[derive(Debug)]
pub enum NameFilter {
    Equal(String),
    Like(String),
}
