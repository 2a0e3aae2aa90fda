//! Tells a password or a key by its name, in the same way for a gateway and its workers.

pub const MASK: &str = "******";

/// Anywhere in a name's letters, so that `access.key`, `access_key` and `accessKey` are one.
#[rustfmt::skip]
const SECRET_PARTS: [&str; 12] = [
    "accesskey", "accountkey", "apikey", "credential", "encryptionkey", "passphrase", "passw", "pasw",
    "privatekey", "pwd", "secret", "token",
];
/// As one word of a name. They are also parts of innocent words.
const SECRET_WORDS: [&str; 3] = ["pass", "pw", "jaas"];

/// Whether this is the name of a setting, property or column that holds a secret.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words = || name.split(|c: char| !c.is_ascii_alphanumeric());
    let letters = name.replace(['.', '_', '-'], "");
    SECRET_PARTS.iter().any(|part| letters.contains(part))
        || words().any(|word| SECRET_WORDS.contains(&word))
        || words().skip(1).any(|word| word == "key" || word == "keys") && name.contains(['.', '-'])
}

/// Whether a setting's value must not be shown.
pub fn is_secret(key: &str, value: &str) -> bool {
    names_a_secret(key) || start_of_secret(value).is_some()
}

/// Finds `scheme://user:secret@`, `password=secret`, `'token': secret` and `IDENTIFIED BY secret`.
pub fn start_of_secret(text: &str) -> Option<usize> {
    let login = text.match_indices("://").map(|(start, _)| start + 3).find(|start| {
        // A password may hold a slash that should have been escaped.
        let rest = text[*start..].split("://").next().unwrap_or_default();
        rest.split_once('@').is_some_and(|(login, _)| login.split('/').next().is_some_and(|user| user.contains(':')))
    });
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let named = text.match_indices(['=', ':']).map(|(sign, _)| sign).find(|sign| {
        let before = text[..*sign].trim_end_matches([' ', '\'', '"', '`']);
        names_a_secret(&before[before.trim_end_matches(is_in_name).len()..])
    });
    let mut words = text.as_bytes().windows(11);
    let identified =
        words.position(|word| word[..10].eq_ignore_ascii_case(b"identified") && word[10].is_ascii_whitespace());
    let identified = identified
        .map(|start| start + 11)
        .filter(|rest| text[*rest..].trim_start().get(..2).is_some_and(|word| word.eq_ignore_ascii_case("by")));
    [login, named.map(|sign| sign + 1), identified].into_iter().flatten().min()
}
