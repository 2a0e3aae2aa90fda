//! Keeps passwords and keys out of all that the gateway shows or records.
//!
//! A secret is known by the name that it is given or by where it stands, so every rule here would rather hide too much.

mod statement;
pub mod tokens;

use std::borrow::Cow;
use std::collections::BTreeSet;

pub use skep_idl::secrets::{MASK, is_secret, names_a_secret, start_of_secret};

use self::statement::CIPHERS;
pub use self::statement::{Masked, Subject, after_set};

const MAX_SECRETS: usize = 256;
/// An error may quote only the start of a secret. Less than this is hidden only where it stands alone.
const TELLING_LENGTH: usize = 8;

/// A setting's value as SET shows it.
pub fn shown<'a>(key: &str, value: &'a str) -> &'a str {
    if is_secret(key, value) { MASK } else { value }
}

/// A line of any text, up to the first secret in it.
pub fn before_secrets(line: &str) -> Cow<'_, str> {
    start_of_secret(line).map_or(line.into(), |start| format!("{}{MASK}", &line[..start]).into())
}

/// A line of a plan, up to the first word that a secret may follow. A view's literals are in it, and have no quotes.
pub fn step_before_secrets(line: &str) -> String {
    let (line, mut end) = (before_secrets(line), 0);
    for word in line.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
        end += word.len();
        if CIPHERS.iter().any(|cipher| word.starts_with(cipher)) || names_a_secret(word) {
            return format!("{}{MASK}", &line[..end]);
        }
    }
    line.into_owned()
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
