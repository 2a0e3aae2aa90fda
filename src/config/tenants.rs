//! The settings of impersonation and of the audit log.

use std::path::PathBuf;

use super::settings;

settings! {
    Tenants

    /// The file that gets a line of JSON for each login, refusal and statement.
    "audit.file" audit_file: Option<PathBuf> = "",
}
