//! Text to tokens. White space and comments, hints among them, are left out.

use std::fmt;
use std::ops::Range;

use super::escapes::unescape;
use super::passwords::may_be_password;
use crate::literal::SUFFIXES;
use crate::{Error, MAX_STATEMENT_SIZE, MAX_TOKENS, Result};

#[derive(Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// A name in backticks.
    Quoted,
    String,
    Number,
    Symbol,
    End,
}

#[derive(Debug)]
pub struct Token {
    pub kind: Kind,
    /// A word or number in lower case, or what is between the quotes.
    pub value: String,
    pub span: Range<usize>,
}

/// An offset into a statement. It reads ` at Line: 1, Column: 8`, which Hue and others look for.
#[derive(Clone, Copy)]
pub struct Position<'a>(pub &'a str, pub usize);

impl fmt::Display for Position<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let before = &self.0[..self.1];
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        write!(f, " at Line: {}, Column: {column}", before.matches('\n').count() + 1)
    }
}

/// The longest first. `>>` is not one, since it also ends two types.
const SYMBOLS: [&str; 14] = ["<=>", "<=", ">=", "<>", "!=", "==", "||", "->", "=>", "::", "<<", "!<", "!>", "|>"];

/// The last token is the end.
pub fn tokenize(sql: &str) -> Result<Vec<Token>> {
    if sql.len() > MAX_STATEMENT_SIZE {
        return Err(Error::TooLarge);
    }
    let (mut tokens, mut start) = (Vec::<Token>::new(), 0);
    while tokens.len() <= MAX_TOKENS {
        let rest =
            after_comments(&sql[start..]).map_err(|rest| unclosed("comment", Position(sql, sql.len() - rest.len())))?;
        start = sql.len() - rest.len();
        if rest.is_empty() {
            tokens.push(Token { kind: Kind::End, value: String::new(), span: start..start });
            return Ok(tokens);
        }
        let follows_name =
            tokens.last().is_some_and(|last| last.span.end == start && matches!(last.kind, Kind::Word | Kind::Quoted));
        let (kind, value, length) = token(rest, follows_name, Position(sql, start))?;
        tokens.push(Token { kind, value, span: start..start + length });
        start += length;
    }
    Err(Error::TooManyTokens)
}

fn unclosed(what: &str, position: Position) -> Error {
    Error::Syntax(format!("Unterminated {what}{position}"))
}

/// Comments nest. The error is the text from one that is not closed.
pub fn after_comments(mut text: &str) -> std::result::Result<&str, &str> {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if text.starts_with("--") {
            text = text.trim_start_matches(|c| c != '\n' && c != '\r');
        } else if text.starts_with("/*") {
            let (mut depth, mut end) = (1, 2);
            while depth > 0 {
                (depth, end) = match text.as_bytes().get(end..end + 2).ok_or(text)? {
                    b"/*" => (depth + 1, end + 2),
                    b"*/" => (depth - 1, end + 2),
                    _ => (depth, end + 1),
                };
            }
            text = &text[end..];
        } else {
            return Ok(text);
        }
    }
}

fn token(text: &str, follows_name: bool, position: Position) -> Result<(Kind, String, usize)> {
    let quoted =
        |text, has_escapes| quoted_length(text, has_escapes).ok_or_else(|| unclosed("string or quoted name", position));
    Ok(match *text.as_bytes() {
        [quote @ (b'\'' | b'"'), ..] => {
            let length = quoted(text, true)?;
            (Kind::String, unescape(&text[1..length - 1], quote.into()), length)
        }
        [b'r' | b'R', quote @ (b'\'' | b'"'), ..] => {
            let length = text[2..].find(char::from(quote)).ok_or_else(|| unclosed("string", position))?;
            (Kind::String, text[2..][..length].to_owned(), length + 3)
        }
        [b'`', ..] => {
            let length = quoted(text, false)?;
            (Kind::Quoted, text[1..length - 1].replace("``", "`"), length)
        }
        [b'0'..=b'9', ..] => number_or_word(text, position)?,
        [b'.', b'0'..=b'9', ..] if !follows_name => number_or_word(text, position)?,
        _ if let length @ 1.. = word_length(text) => (Kind::Word, text[..length].to_lowercase(), length),
        _ => {
            let length = SYMBOLS
                .iter()
                .find(|symbol| text.starts_with(**symbol))
                .map_or(text.ceil_char_boundary(1), |symbol| symbol.len());
            (Kind::Symbol, text[..length].to_owned(), length)
        }
    })
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())
}

/// With both quotes. A doubled quote is part of the content.
fn quoted_length(text: &str, has_escapes: bool) -> Option<usize> {
    let (bytes, mut end) = (text.as_bytes(), 1);
    loop {
        end += match *bytes.get(end)? {
            b'\\' if has_escapes => 2,
            byte if byte != bytes[0] => 1,
            _ if bytes.get(end + 1) == Some(&bytes[0]) => 2,
            _ => return Some(end + 1),
        };
    }
}

/// A name may begin with digits.
fn number_or_word(text: &str, position: Position) -> Result<(Kind, String, usize)> {
    let digits_from = |start: usize| start + text[start..].bytes().take_while(u8::is_ascii_digit).count();
    let mut end = digits_from(0);
    if text[end..].starts_with('.') {
        end = digits_from(end + 1);
    }
    match text.as_bytes()[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => end = digits_from(end + 2),
        _ => {}
    }
    let length = end + word_length(&text[end..]);
    let value = text[..length].to_lowercase();
    if end == length || SUFFIXES.contains(&&value[end..]) {
        Ok((Kind::Number, value, length))
    } else if word_length(text) == length {
        Ok((Kind::Word, value, length))
    } else if may_be_password(position.0, position.1) {
        Err(Error::Syntax(format!("Expected: a password in quotes{position}")))
    } else {
        Err(Error::Syntax(format!("{:.100} is not a number{position}", &text[..length])))
    }
}
