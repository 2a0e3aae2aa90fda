//! Keeps passwords and keys out of all that the gateway shows or records.
//!
//! A secret is known by the name that it is given or by where it stands, so every rule here would rather hide too much.

mod statement;
mod tokens;

use std::borrow::Cow;
use std::collections::BTreeSet;

pub use self::statement::{Masked, Subject, after_set};

pub const MASK: &str = "******";

/// Anywhere in a name's letters, so that `access.key`, `access_key` and `accessKey` are one.
#[rustfmt::skip]
const SECRET_PARTS: [&str; 12] = [
    "accesskey", "accountkey", "apikey", "credential", "encryptionkey", "passphrase", "passw", "pasw",
    "privatekey", "pwd", "secret", "token",
];
/// As one word of a name. They are also parts of innocent words.
const SECRET_WORDS: [&str; 3] = ["pass", "pw", "jaas"];

const MAX_SECRETS: usize = 256;
/// An error may quote only the start of a secret. Less than this is hidden only where it stands alone.
const TELLING_LENGTH: usize = 8;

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

/// A setting's value as SET shows it.
pub fn shown<'a>(key: &str, value: &'a str) -> &'a str {
    if is_secret(key, value) { MASK } else { value }
}

/// A line of any text, up to the first secret in it.
pub fn before_secrets(line: &str) -> Cow<'_, str> {
    start_of_secret(line).map_or(line.into(), |start| format!("{}{MASK}", &line[..start]).into())
}

/// Finds `scheme://user:secret@`, `password=secret`, `'token': secret` and `IDENTIFIED BY secret`.
fn start_of_secret(text: &str) -> Option<usize> {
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

/// Values that are known, to take out of texts that may quote them.
#[derive(Default, Clone)]
pub struct Secrets {
    /// In lower case, as a parser may quote a word in either.
    values: BTreeSet<String>,
    has_overflowed: bool,
}

impl Secrets {
    /// The values of those that are secret.
    pub fn among<'a>(settings: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        let mut secrets = Self::default();
        for (key, value) in settings {
            // A flag or a number under such a name says how secrets are handled.
            let is_option =
                value.len() < TELLING_LENGTH && value.parse::<f64>().is_ok() || value.parse::<bool>().is_ok();
            if is_secret(key, value) && !is_option {
                secrets.add(value);
            }
        }
        secrets
    }

    /// With the secret inside it, if it is a URL, which an error may quote in another form.
    fn add(&mut self, value: &str) {
        let inner = start_of_secret(value).and_then(|start| value[start..].split(['@', ';', '&']).next());
        inner.into_iter().chain([value]).for_each(|value| self.insert(value.trim()));
    }

    fn insert(&mut self, value: &str) {
        let value = value.trim_matches(['\'', '"', '`']);
        if self.values.len() == MAX_SECRETS {
            self.has_overflowed = true;
        } else if value.contains(char::is_alphanumeric) {
            self.values.insert(value.to_ascii_lowercase());
        }
    }

    pub fn scrub(&self, text: &str) -> String {
        if self.has_overflowed {
            return format!("{MASK} (withheld, as it may quote one of over {MAX_SECRETS} secrets)");
        }
        let (lower, mut spans) = (text.to_ascii_lowercase(), Vec::new());
        for secret in &self.values {
            let mut end = 0;
            for (start, _) in lower.match_indices(&secret[..secret.ceil_char_boundary(TELLING_LENGTH)]) {
                if start < end {
                    continue;
                }
                let same = lower[start..].chars().zip(secret.chars()).take_while(|(one, other)| one == other);
                end = start + same.map(|(one, _)| one.len_utf8()).sum::<usize>();
                let is_in_a_word =
                    text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
                let is_cut_short = end - start < secret.len() && text[end..].starts_with(char::is_alphanumeric);
                if !is_cut_short && (secret.len() >= TELLING_LENGTH || !is_in_a_word) {
                    spans.push((start, end));
                }
            }
        }
        spans.sort_unstable();
        let (mut scrubbed, mut done) = (String::new(), 0);
        for (start, end) in spans {
            if start >= done {
                scrubbed.extend([&text[done..start], MASK]);
            }
            done = done.max(end);
        }
        scrubbed + &text[done..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_told_by_its_name() {
        for name in
            ["fs.s3a.secret.key", "fs.s3a.access.key", "hivevar:DB_PASS", "javax.jdo.ConnectionPassword", "x.key"]
        {
            assert!(names_a_secret(name), "{name}");
        }
        for name in ["spark.sql.mapKeyDedupPolicy", "bypassMergeThreshold", "hivevar:key", "order_key", "keytab"] {
            assert!(!names_a_secret(name), "{name}");
        }
    }

    #[test]
    fn a_line_ends_where_its_first_secret_begins() {
        for (line, expected) in [
            ("at postgres://skep:w/ax@db/skep", "at postgres://******"),
            ("jdbc:hive2://h:1/;user=a;password=wax;x=y", "jdbc:hive2://h:1/;user=a;password=******"),
            ("Running 'create user é Identified\tby wax'", "Running 'create user é Identified\t******"),
            ("{\"token\" : \"wax\"}", "{\"token\" :******"),
            ("s3://bucket/a@b and a=b", "s3://bucket/a@b and a=b"),
        ] {
            assert_eq!(before_secrets(line), expected);
        }
    }

    #[test]
    fn a_quoted_secret_goes_in_any_case_and_when_cut_short() {
        let mut secrets = Secrets::default();
        ["'propolis-and-more'", "ax"].iter().for_each(|value| secrets.add(value));
        assert_eq!(secrets.scrub("found: 'PROPOLIS-an at ax, syntax é"), "found: '****** at ******, syntax é");
    }
}
