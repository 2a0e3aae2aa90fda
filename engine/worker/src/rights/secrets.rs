//! Keeps passwords and keys out of what statements show. They are told by the names that they are stored under.

use std::collections::BTreeMap;

use skep_metastore::{Table, TableDefinition, TableKind};

use crate::run::Run;

const MASK: &str = "******";
/// Looked for in a name's letters alone, so `access.key`, `access_key` and `accessKey` are one.
const WORDS: [&str; 12] = [
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "secret",
    "token",
    "credential",
    "accesskey",
    "accountkey",
    "apikey",
    "encryptionkey",
    "privatekey",
];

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

/// One may also be inside a value: a URL's login, or `password=` among a URL's or a JVM's options.
fn is_secret(key: &str, value: &str) -> bool {
    let authority = value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let has_login = authority.and_then(|text| text.split_once('@')).is_some_and(|(login, _)| login.contains(':'));
    let mut options = value.split([';', '&', ' ', '?']).filter_map(|option| Some(option.split_once('=')?.0));
    names_secret(key) || has_login || options.any(names_secret)
}

fn names_secret(name: &str) -> bool {
    let letters: String = name.chars().filter(char::is_ascii_alphabetic).collect::<String>().to_lowercase();
    WORDS.iter().any(|word| letters.contains(word))
}
