//! Finds where a password may be in a statement that need not be well formed, so that no error quotes it.

use super::lexer::after_comments;

/// The text from the word that announces the password, in CREATE or ALTER USER.
pub fn from_password(sql: &str) -> Option<&str> {
    is_on_user(sql).then(|| announcement(sql)).flatten().map(|offset| &sql[offset..])
}

/// Whether the token at an offset may be a password or a part of one.
pub fn may_be_password(sql: &str, offset: usize) -> bool {
    let (before, token) = sql.split_at(offset);
    // A column may be called password too, so the words and signs after that are still quoted.
    let is_value = token.starts_with(|c: char| c.is_ascii_digit() || c == '\'' || c == '"');
    is_on_user(sql) || (is_value && before.split_whitespace().rev().take(2).any(announces))
}

/// Where the first word is that a password would follow.
pub fn announcement(text: &str) -> Option<usize> {
    let mut offset = 0;
    for piece in text.split_inclusive(is_separator) {
        if announces(piece.trim_end_matches(is_separator)) {
            return Some(offset);
        }
        offset += piece.len();
    }
    None
}

fn is_on_user(sql: &str) -> bool {
    let (verb, rest) = first_word(sql);
    (verb.eq_ignore_ascii_case("create") || verb.eq_ignore_ascii_case("alter"))
        && first_word(rest).0.eq_ignore_ascii_case("user")
}

fn first_word(text: &str) -> (&str, &str) {
    let text = after_comments(text).unwrap_or_default();
    text.split_at(text.find(is_separator).unwrap_or(text.len()))
}

fn announces(word: &str) -> bool {
    word.eq_ignore_ascii_case("identified") || word.eq_ignore_ascii_case("password")
}

fn is_separator(c: char) -> bool {
    !c.is_alphanumeric() && c != '_'
}
