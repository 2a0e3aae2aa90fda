//! Keeps passwords and keys out of what statements show. They are told by the names that they are stored under.

use std::collections::BTreeMap;

use skep_idl::secrets::{MASK, is_secret};
use skep_metastore::{Table, TableDefinition, TableKind};

use crate::run::Run;

impl Run {
    /// A setting's or a property's value, as it may be shown.
    pub fn shown_value<'a>(&self, key: &str, value: &'a str) -> &'a str {
        if self.engine.policy.is_enforced && is_secret(key, value) { MASK } else { value }
    }

    pub fn masked(&self, mut table: Table) -> Table {
        if self.engine.policy.is_enforced {
            mask_definition(&mut table.definition);
        }
        table
    }
}

pub fn mask_definition(definition: &mut TableDefinition) {
    mask(&mut definition.description.properties);
    match &mut definition.kind {
        TableKind::Hive(files) => mask(&mut files.encoding.options),
        TableKind::Warehouse(tablets) => tablets.view.iter_mut().for_each(|view| mask(&mut view.properties)),
        TableKind::View { .. } | TableKind::Linked { .. } | TableKind::Unreadable { .. } => {}
    }
}

fn mask(properties: &mut BTreeMap<String, String>) {
    for (_, value) in properties.iter_mut().filter(|(key, value)| is_secret(key, value)) {
        *value = MASK.into();
    }
}
