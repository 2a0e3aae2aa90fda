//! What Parquet and ORC have in common: files that describe their own columns in a footer.

pub mod calendar;
pub mod evolution;
pub mod footers;
pub mod load;
pub mod options;
#[cfg(test)]
mod tests;

/// Why a file cannot be read. [`footers::blame`] adds the file's name.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

pub type Decoded<T> = Result<T, Cause>;
