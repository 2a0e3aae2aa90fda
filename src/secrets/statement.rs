//! The secrets in a statement, which need not be a valid one.
//!
//! A statement that could read or change data loses only literals and comments, so nobody can hide from the audit log
//! which tables they named.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use skep_idl::VARIABLE_PREFIX;
use skep_idl::variables::{self, references};

use super::tokens::{Kind, Token, tokens};
use super::{MASK, Secrets, is_secret, names_a_secret, start_of_secret};

/// The first words of statements in which a literal is data, unless something marks it as a secret.
const DATA_VERBS: [&str; 27] = [
    "(", "analyze", "cache", "call", "cancel", "declare", "delete", "desc", "describe", "drop", "from", "grant",
    "insert", "kill", "merge", "msck", "refresh", "reset", "revoke", "select", "show", "table", "truncate", "update",
    "use", "values", "with",
];
/// The same for what follows CREATE or ALTER.
const DATA_OBJECTS: [&str; 8] = ["database", "function", "index", "namespace", "role", "schema", "table", "view"];
const MODIFIERS: [&str; 9] =
    ["explain", "extended", "external", "global", "materialized", "or", "replace", "temp", "temporary"];
const ACCOUNT_WORDS: [&str; 8] = ["by", "exists", "identified", "if", "not", "password", "set", "with"];
pub const CIPHERS: [&str; 3] = ["aes_encrypt", "aes_decrypt", "try_aes_decrypt"];

/// What a statement is about, as far as its words tell.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Subject {
    /// It manages a user, or would if it were spelt right.
    Account,
    /// Roles and grants.
    Rights,
    Setting,
    Data,
    /// Resources, loads and whatever is not known. Any literal may be a secret.
    Other,
}

impl Subject {
    pub fn of(sql: &str) -> Self {
        let code = || tokens(sql).filter(|token| token.kind != Kind::Comment);
        let head: Vec<_> = code().filter(|token| !token.is_any(&MODIFIERS) && !token.is(";")).take(3).collect();
        let is = |place: usize, words: &[&str]| head.get(place).is_some_and(|token| token.is_any(words));
        let is_data = is(0, &DATA_VERBS)
            || is(0, &["create", "alter"]) && is(1, &DATA_OBJECTS)
            || is(0, &["load"]) && is(1, &["data"]);
        let names_user = head.get(1).is_some_and(|token| token.resembles("user", 1));
        let gives_password = || code().zip(code().skip(1)).any(|(one, next)| introduces_password(&one, &next));
        if is(0, &["set"]) && is(1, &["password"]) && is(2, &["for"]) {
            Self::Account
        } else if is(0, &["set"]) && !is(1, &["role"]) {
            Self::Setting
        } else if names_user && (!is_data || is(0, &["drop"])) || !is_data && gives_password() {
            Self::Account
        } else if is(0, &["grant", "revoke"])
            || is(0, &["create", "drop", "set"]) && is(1, &["role"])
            || is(0, &["show"]) && is(1, &["grant", "grants", "principals", "role", "roles", "users"])
            || is(0, &["show"]) && is(1, &["current"]) && is(2, &["roles"])
        {
            Self::Rights
        } else if is_data {
            Self::Data
        } else {
            Self::Other
        }
    }

    /// Whether an account's password is anywhere in it: also after another statement, or in the value of a SET.
    pub fn has_password(sql: &str) -> bool {
        let code = tokens(sql).filter(|token| token.kind != Kind::Comment);
        code.clone().zip(code.skip(1)).any(|(one, next)| one.is("identified") && next.is("by"))
    }
}

fn introduces_password(one: &Token, next: &Token) -> bool {
    (next.is_any(&["by", "with"]) || next.kind == Kind::String) && one.resembles("identified", 2)
}

/// A statement as others may see it.
pub struct Masked {
    pub text: String,
    /// What is surely secret, in the statement or the session's settings. Not even its own user is shown these.
    pub secrets: Secrets,
    /// Those, and all else that `text` leaves out.
    pub hidden: Secrets,
    /// Whether it has a variable that is named as a secret. It then keeps no literal at all.
    pub uses_secret: bool,
}

impl Masked {
    /// Of the text that a worker runs. If a worker would refuse its variables, they stay as they are.
    pub fn expanded(sql: &str, settings: &BTreeMap<String, String>) -> Self {
        let mut uses_secret = false;
        let note = |text: &str| uses_secret |= references(text).any(|(_, name)| names_a_secret(name));
        let expanded = variables::are_on(settings).then(|| variables::expand(sql, settings, note).ok()).flatten();
        Self::new(expanded.as_deref().unwrap_or(sql), settings, uses_secret)
    }

    pub fn as_written(sql: &str, settings: &BTreeMap<String, String>) -> Self {
        Self::new(sql, settings, false)
    }

    /// A secret that stands outside quotes is taken for a name, and the statement fails over it.
    pub fn text_after(&self, has_failed: bool) -> Cow<'_, str> {
        if self.uses_secret && has_failed { self.secrets.scrub(&self.text).into() } else { Cow::Borrowed(&self.text) }
    }

    fn new(sql: &str, settings: &BTreeMap<String, String>, uses_secret: bool) -> Self {
        let secrets = Secrets::among(settings);
        let masked = Self { text: String::new(), hidden: secrets.clone(), secrets, uses_secret };
        let mut masker = Masker { sql, done: 0, masked };
        match Subject::of(sql) {
            Subject::Account => masker.account(),
            Subject::Setting => masker.setting(),
            subject => masker.literals(subject == Subject::Other),
        }
        masker.masked.text += &sql[masker.done..];
        masker.masked
    }
}

struct Masker<'a> {
    sql: &'a str,
    /// How much of `sql` is in the masked text.
    done: usize,
    masked: Masked,
}

impl Masker<'_> {
    /// Keeps the verb, the user's name and the keywords. A password may lack its quotes, or have too many.
    fn account(&mut self) {
        let (mut kept, mut has_name) = (0, false);
        let mut rest = tokens(self.sql).peekable();
        while let Some(token) = rest.peek().copied() {
            let is_keyword = token.is_any(&ACCOUNT_WORDS) || token.resembles("identified", 2);
            if token.kind == Kind::Comment {
                self.comment(&token);
            } else if has_name && !is_keyword && !token.is(";") {
                break;
            } else if !token.is_any(&MODIFIERS) && !token.is(";") {
                kept += usize::from(!is_keyword);
                has_name |= kept == 3 || is_keyword && !token.is_any(&["if", "not", "exists", "set"]);
            }
            rest.next();
        }
        let Some(first) = rest.peek().copied() else { return };
        for token in rest.filter(|token| !token.is_any(&ACCOUNT_WORDS)) {
            self.masked.secrets.add(token.text);
            self.masked.hidden.add(token.text);
        }
        self.hide(first.start..self.sql.len(), true);
    }

    /// Any variable may be used as a password later. What it was used for shows in that statement.
    fn setting(&mut self) {
        let Some(rest) = after_set(self.sql) else { return };
        let before = tokens(&self.sql[..self.sql.len() - rest.len()]);
        before.filter(|token| token.kind == Kind::Comment).for_each(|token| self.comment(&token));
        let key = rest.split(|c: char| c.is_whitespace() || c == '=').next().unwrap_or_default();
        let value = rest[key.len()..].trim_start_matches(|c: char| c.is_whitespace() || c == '=');
        let (head, is_variable) =
            (rest.split('=').next().unwrap_or_default(), key.starts_with(VARIABLE_PREFIX) || !key.contains('.'));
        let is_sure = is_secret(head, value);
        if !value.is_empty() && (is_sure || self.masked.uses_secret || is_variable && rest.contains('=')) {
            let start = self.sql.len() - value.len();
            self.hide(start..start + value.trim_end_matches(|c: char| c.is_whitespace() || c == ';').len(), is_sure);
        }
    }

    /// With `hides_all`, it keeps only the names of properties and the files of a load.
    fn literals(&mut self, hides_all: bool) {
        let code = tokens(self.sql).filter(|token| token.kind != Kind::Comment);
        let (mut following, mut before) = (code.skip(1), None::<Token>);
        // Whether the next value has been named as a secret, and how deep we are in a cipher's or INFILE's brackets.
        let (mut is_named, mut in_cipher, mut in_files) = (false, 0, 0);
        for token in tokens(self.sql) {
            if token.kind == Kind::Comment {
                self.comment(&token);
                continue;
            }
            let next = following.next();
            let follows = |texts: &[&str]| before.is_some_and(|before| before.is_any(texts));
            for (depth, openers) in [(&mut in_cipher, &CIPHERS[..]), (&mut in_files, &["infile"])] {
                match token.text {
                    "(" if *depth > 0 || follows(openers) => *depth += 1,
                    ")" if *depth > 0 => *depth -= 1,
                    _ => {}
                }
            }
            let is_key = next.is_some_and(|next| next.is("=")) && follows(&["(", ","]);
            let is_string = token.kind == Kind::String;
            // A secret that lacks its quotes.
            let is_bare = token.kind != Kind::Symbol && is_named && (follows(&["by"]) || hides_all && follows(&["="]));
            if is_string && (is_named || in_cipher > 0 || start_of_secret(token.text).is_some())
                || is_bare && !token.is("by")
            {
                self.hide(token.start..token.end(), true);
                // Strings that follow one another are one.
                is_named = is_string && next.is_some_and(|next| next.kind == Kind::String);
            } else if is_string && hides_all && !is_key && in_files == 0
                || self.masked.uses_secret && token.is_literal()
            {
                self.hide(token.start..token.end(), false);
                is_named = names_a_secret(token.text);
            } else if !token.is_any(&["=", "by", "with"]) {
                let is_dotted_key = token.is_any(&["key", "keys"]) && follows(&["."]);
                is_named = next.is_some_and(|next| {
                    introduces_password(&token, &next)
                        || (next.is("=") || next.kind == Kind::String) && (is_dotted_key || names_a_secret(token.text))
                });
            }
            before = Some(token);
        }
    }

    fn comment(&mut self, token: &Token) {
        if self.masked.uses_secret || names_a_secret(token.text) || start_of_secret(token.text).is_some() {
            let is_closed = token.text.len() >= 4 && token.text.starts_with("/*") && token.text.ends_with("*/");
            self.hide(token.start + 2..token.end() - if is_closed { 2 } else { 0 }, false);
        }
    }

    fn hide(&mut self, span: Range<usize>, is_sure: bool) {
        let Masked { text, secrets, hidden, .. } = &mut self.masked;
        let value = &self.sql[span.clone()];
        let quote = if value.starts_with(['\'', '"']) { &value[..1] } else { "" };
        text.extend([&self.sql[self.done..span.start], quote, MASK, quote]);
        self.done = span.end;
        // An error quotes a string as it was written or as it was read.
        for value in [value, &value.replace('\\', "").replace("''", "'")] {
            hidden.add(value);
            if is_sure {
                secrets.add(value);
            }
        }
    }
}

/// What follows the verb, if this is a SET.
pub fn after_set(sql: &str) -> Option<&str> {
    let verb = tokens(sql).find(|token| token.kind != Kind::Comment && !token.is(";") && !token.is_any(&MODIFIERS))?;
    verb.is("set").then(|| sql[verb.end()..].trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(sql: &str, expected: &str) {
        let settings = [("hivevar:verb", "ALTER USER"), ("v", "wax"), ("my.secret", "propolis")];
        let settings = settings.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        assert_eq!(Masked::expanded(sql, &settings).text.replace(MASK, "#"), expected, "{sql}");
    }

    #[test]
    fn an_account_statement_keeps_only_its_verb_and_its_user() {
        check("CREATE USER IF NOT EXISTS bob IDENTIFIED BY 'wax'", "CREATE USER IF NOT EXISTS bob IDENTIFIED BY '#'");
        check(
            "/* a /* b */ */ alter\nuser 'bob' identifed by w-a x;",
            "/* a /* b */ */ alter\nuser 'bob' identifed by #",
        );
        check("CRATE USR bob 'it's wax'", "CRATE USR bob '#'");
        check("CREATEUSER IDENTIFIED BY wax", "CREATEUSER IDENTIFIED BY #");
        check("${verb} bob PASSWORD '${hiveconf:v}", "ALTER USER bob PASSWORD '#'");
        check("DROP USER bob;", "DROP USER bob;");
    }

    #[test]
    fn a_setting_keeps_its_value_only_if_it_is_neither_a_secret_nor_a_variable() {
        check("SET fs.s3a.secret.key = a b;", "SET fs.s3a.secret.key = #;");
        check("SET my.secret wax", "SET my.secret #");
        check("set hivevar:a=wax", "set hivevar:a=#");
        check("SET my.url=jdbc:x://h?password=wax", "SET my.url=#");
        check("SET skep.engine=spark", "SET skep.engine=spark");
        check("SET -v", "SET -v");
    }

    #[test]
    fn data_loses_only_the_literals_that_are_marked_as_secrets() {
        check(
            "SELECT identified, 'a' FROM user WHERE password = 'x' 'y'",
            "SELECT identified, 'a' FROM user WHERE password = '#' '#'",
        );
        check("SELECT aes_encrypt(f(a), 'k'), 'b' -- token: x", "SELECT aes_encrypt(f(a), '#'), 'b' --#");
        check(
            "CREATE TABLE t OPTIONS (s3.key 'x', 'a.secret'=\"y\", a 'b')",
            "CREATE TABLE t OPTIONS (s3.key '#', 'a.secret'=\"#\", a 'b')",
        );
        check("SELECT 1; GRANT a TO b IDENTIFIED BY wax", "SELECT 1; GRANT a TO b IDENTIFIED BY #");
        check("SELECT '${my.secret}', 12 FROM ${my.secret}", "SELECT '#', # FROM propolis");
    }

    #[test]
    fn other_statements_lose_every_value() {
        check(
            "LOAD LABEL l (DATA INFILE('a')) WITH BROKER ('b'='c')",
            "LOAD LABEL l (DATA INFILE('a')) WITH BROKER ('b'='#')",
        );
        check("CREATE RESORCE r PROPERTIES ('a.pwd' = = wax)", "CREATE RESORCE r PROPERTIES ('a.pwd' = = #)");
    }
}
