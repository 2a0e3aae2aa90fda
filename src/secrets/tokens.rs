//! Cuts a statement where the engine's lexer would, as far as quotes and comments go. Any text has tokens.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Word,
    /// In backticks.
    Name,
    String,
    Comment,
    Symbol,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    /// With its quotes.
    pub text: &'a str,
    pub start: usize,
    pub is_unclosed: bool,
}

impl Token<'_> {
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    /// Whether it is this word, with at most so many slips of the hand.
    pub fn resembles(&self, word: &str, slips: usize) -> bool {
        self.kind == Kind::Word
            && self.text.len().abs_diff(word.len()) <= slips
            && strsim::osa_distance(&self.text.to_ascii_lowercase(), word) <= slips
    }

    pub fn is_literal(&self) -> bool {
        self.kind == Kind::String || self.text.bytes().all(|byte| byte.is_ascii_digit())
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

/// A quote or comment that is not closed runs to the end.
pub fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> + Clone {
    let mut rest = sql;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let (kind, length) = match *rest.as_bytes() {
            [] => return None,
            [b'-', b'-', ..] => (Kind::Comment, rest.find(['\n', '\r']).or(Some(rest.len()))),
            [b'/', b'*', ..] => (Kind::Comment, comment_length(rest.as_bytes())),
            [b'\'' | b'"', ..] => (Kind::String, quoted_length(rest.as_bytes())),
            [b'r' | b'R', quote @ (b'\'' | b'"'), ..] => {
                (Kind::String, rest[2..].find(char::from(quote)).map(|end| end + 3))
            }
            [b'`', ..] => (Kind::Name, quoted_length(rest.as_bytes())),
            _ => match rest.find(|c: char| !c.is_alphanumeric() && c != '_') {
                Some(0) => (Kind::Symbol, Some(rest.ceil_char_boundary(1))),
                length => (Kind::Word, length.or(Some(rest.len()))),
            },
        };
        let (start, text) = (sql.len() - rest.len(), &rest[..length.unwrap_or(rest.len())]);
        rest = &rest[text.len()..];
        Some(Token { kind, text, start, is_unclosed: length.is_none() })
    })
}

/// Comments nest.
fn comment_length(text: &[u8]) -> Option<usize> {
    let (mut depth, mut rest) = (0, text);
    loop {
        (depth, rest) = match rest {
            [b'*', b'/', rest @ ..] if depth == 1 => return Some(text.len() - rest.len()),
            [b'*', b'/', rest @ ..] => (depth - 1, rest),
            [b'/', b'*', rest @ ..] => (depth + 1, rest),
            _ => (depth, rest.get(1..)?),
        };
    }
}

fn quoted_length(text: &[u8]) -> Option<usize> {
    let (quote, mut rest) = text.split_first()?;
    loop {
        rest = match rest {
            [b'\\', _, rest @ ..] if *quote != b'`' => rest,
            [one, other, rest @ ..] if one == quote && other == quote => rest,
            [one, rest @ ..] if one == quote => return Some(text.len() - rest.len()),
            _ => rest.get(1..)?,
        };
    }
}
