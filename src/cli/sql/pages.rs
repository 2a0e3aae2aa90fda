//! Reads a result's pages, in whichever format the server has announced.

use skep_idl::Cell;
use skep_idl::link::ArrowFormat;
use skep_idl::tcli::{TRowSet, TTableSchema};

use crate::cli::Result;

/// Arrow comes with the engine.
pub const PREFERRED_FORMAT: &str = if cfg!(feature = "engine") { "arrow" } else { "thrift" };

pub enum Pages {
    Thrift,
    #[cfg(feature = "engine")]
    Arrow(skep_worker::ArrowPages),
}

impl Pages {
    #[cfg_attr(not(feature = "engine"), expect(unused_variables))]
    pub fn new(schema: &TTableSchema, format: Option<ArrowFormat>) -> Result<Self> {
        match format {
            None => Ok(Self::Thrift),
            #[cfg(feature = "engine")]
            Some(format) => Ok(Self::Arrow(skep_worker::ArrowPages::new(schema, &format)?)),
            #[cfg(not(feature = "engine"))]
            Some(_) => Err("the server sends Arrow, which a build without the engine cannot read".into()),
        }
    }

    pub fn read(&self, page: TRowSet) -> Result<Vec<Vec<Cell>>> {
        match self {
            Self::Thrift => Ok(page.into_cells()),
            #[cfg(feature = "engine")]
            Self::Arrow(pages) => Ok(pages.read(page)?),
        }
    }
}
