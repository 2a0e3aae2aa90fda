//! Cuts CSV into fields.
//!
//! The `csv` crate will not do: it takes one byte as a separator, drops a backslash wherever it stands in quotes, and
//! reads on past a quote that is never closed.

use std::borrow::Cow;

use memchr::{memchr_iter, memchr2};

use crate::text::ends::Ends;
use crate::text::faults::shown;
use crate::{Error, Result};

#[derive(Debug)]
pub struct Dialect {
    /// Never empty.
    pub separator: Vec<u8>,
    pub quote: Option<u8>,
    /// In quotes, it makes a quote or itself plain. Before anything else it is plain. A doubled quote is plain too.
    pub escape: Option<u8>,
    /// Whether the escape counts outside quotes too, and also before a separator or a line end.
    pub escapes_anywhere: bool,
    pub comment: Option<u8>,
    /// Whether blanks are dropped from the start, and from the end, of a field that is not in quotes.
    pub trims: [bool; 2],
    /// Whether a line break may be in quotes. If so, only a reader that begins at the top knows where records begin.
    pub spans_lines: bool,
    pub ends: Ends,
    /// The options that set the separator, the quote and the escape.
    pub keys: [&'static str; 3],
}

pub struct Token<'a> {
    /// Without the quotes around it, but with its escapes.
    pub text: &'a [u8],
    pub is_quoted: bool,
}

pub struct Misquote {
    /// That of the opening quote.
    pub position: usize,
    /// Whether more text might close it.
    pub is_open: bool,
    pub cause: String,
}

impl Dialect {
    pub fn checked(self) -> Result<Self> {
        let is_line_end = |byte: &u8| b"\n\r".contains(byte);
        let marks = || self.quote.iter().chain(&self.escape);
        if self.separator.iter().chain(marks()).any(is_line_end) || marks().any(|mark| self.separator.contains(mark)) {
            let [separator, quote, escape] = self.keys;
            let cause = format!("{separator} must differ from {quote} and {escape}, and none may be a line break");
            return Err(Error::Declaration(format!("The option {cause}")));
        }
        Ok(self)
    }

    pub fn is_comment(&self, record: &[u8]) -> bool {
        self.comment.is_some() && record.first() == self.comment.as_ref()
    }

    pub fn is_padding(&self, byte: u8) -> bool {
        (byte == b' ' || byte == b'\t') && byte != self.separator[0] && byte != self.ends.first_bytes()[0]
    }

    pub fn trimmed<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        let text = if self.trims[0] { text.trim_ascii_start() } else { text };
        if self.trims[1] { text.trim_ascii_end() } else { text }
    }

    /// The length of the first record in some whole lines.
    pub fn record_length(&self, lines: &[u8]) -> std::result::Result<usize, Misquote> {
        let (line, escape) = (&lines[..self.ends.line_length(lines)], self.escape.filter(|_| self.escapes_anywhere));
        let first_mark = self.quote.or(escape).and_then(|mark| memchr2(mark, escape.unwrap_or(mark), line));
        if first_mark.is_none() || self.is_comment(lines) {
            return Ok(line.len());
        }
        let (lines, mut start) = (if self.spans_lines { lines } else { line }, 0);
        loop {
            let (_, end) = self.token(lines, start)?;
            if end == lines.len() || self.ends.length_at(&lines[end..]) > 0 {
                return Ok(end);
            }
            start = end + self.separator.len();
        }
    }

    /// The same, but a line with text after a closing quote is a record too, if it leaves no quote open.
    pub fn forgiving_length(&self, lines: &[u8]) -> std::result::Result<usize, Misquote> {
        self.record_length(lines).or_else(|misquote| {
            let line = &lines[..self.ends.line_length(lines)];
            let is_paired = self.quote.is_some_and(|quote| memchr_iter(quote, line).count().is_multiple_of(2));
            let has_stray = self.checked_tokens(line).any(|token| token.is_err_and(|it| !it.is_open));
            if is_paired && has_stray { Ok(line.len()) } else { Err(misquote) }
        })
    }

    /// The fields of a record that [`Dialect::record_length`] has passed.
    pub fn tokens<'a>(&self, record: &'a [u8]) -> impl Iterator<Item = Token<'a>> {
        self.checked_tokens(record).map_while(std::result::Result::ok)
    }

    /// They end with the first that is misquoted.
    pub fn checked_tokens<'a>(
        &self,
        record: &'a [u8],
    ) -> impl Iterator<Item = std::result::Result<Token<'a>, Misquote>> {
        let mut start = Some(0);
        std::iter::from_fn(move || {
            Some(self.token(record, start.take()?).map(|(token, end)| {
                start = (end < record.len()).then_some(end + self.separator.len());
                token
            }))
        })
    }

    /// The field at `start`, and the position of the separator or line end after it.
    fn token<'a>(&self, text: &'a [u8], start: usize) -> std::result::Result<(Token<'a>, usize), Misquote> {
        let past_padding = |at: usize| at + text[at..].iter().take_while(|byte| self.is_padding(**byte)).count();
        let opening = past_padding(start);
        let Some(quote) = self.quote.filter(|quote| text.get(opening) == Some(quote)) else {
            let end = self.end_of_plain(text, start);
            return Ok((Token { text: self.trimmed(&text[start..end]), is_quoted: false }, end));
        };
        let closing = self.closing(text, opening + 1, quote).ok_or_else(|| self.misquote(text, opening, None))?;
        let end = past_padding(closing + 1);
        if end < text.len() && self.boundary_length(&text[end..]) == 0 {
            return Err(self.misquote(text, opening, Some(end)));
        }
        Ok((Token { text: &text[opening + 1..closing], is_quoted: true }, end))
    }

    /// The length of the line end or separator with which a text begins, or 0.
    fn boundary_length(&self, text: &[u8]) -> usize {
        match self.ends.length_at(text) {
            0 if self.separator.len() <= text.len() && self.separator.iter().zip(text).all(|(a, b)| a == b) => {
                self.separator.len()
            }
            length => length,
        }
    }

    /// Where a field that is not in quotes ends.
    fn end_of_plain(&self, text: &[u8], mut position: usize) -> usize {
        let (separator, [first_end, second_end]) = (self.separator[0], self.ends.first_bytes());
        let escape = self.escape.filter(|_| self.escapes_anywhere).unwrap_or(separator);
        let is_mark = |byte: &u8| *byte == separator || *byte == first_end || *byte == second_end || *byte == escape;
        while let Some(distance) = text[position..].iter().position(is_mark) {
            position += distance;
            if self.boundary_length(&text[position..]) > 0 {
                return position;
            }
            position += 1 + self.escaped_length(&text[position..]);
        }
        text.len()
    }

    /// How many bytes the first of a text makes plain, as an escape that counts anywhere.
    fn escaped_length(&self, text: &[u8]) -> usize {
        match text {
            [first, ..] if !self.escapes_anywhere || Some(*first) != self.escape => 0,
            [first, second, ..] if self.is_escape(*first, *second) => 1,
            [_, rest @ ..] => self.boundary_length(rest),
            [] => 0,
        }
    }

    fn closing(&self, text: &[u8], mut position: usize, quote: u8) -> Option<usize> {
        loop {
            position += memchr2(quote, self.escape.unwrap_or(quote), &text[position..])?;
            match text[position..] {
                [first, second, ..] if self.is_escape(first, second) => position += 2,
                _ if text[position] == quote => return Some(position),
                _ => position += 1,
            }
        }
    }

    /// Whether the two bytes, in quotes, stand for the second.
    fn is_escape(&self, first: u8, second: u8) -> bool {
        let (first, second) = (Some(first), Some(second));
        (first == self.escape || first == self.quote) && (second == self.quote || second == first)
    }

    pub fn content<'a>(&self, token: &Token<'a>) -> Cow<'a, [u8]> {
        let is_mark = |byte: &u8| Some(*byte) == self.quote || Some(*byte) == self.escape;
        let may_have_escapes = token.is_quoted || (self.escapes_anywhere && self.escape.is_some());
        if !may_have_escapes || !token.text.iter().any(is_mark) {
            return token.text.into();
        }
        let (mut plain, mut rest) = (Vec::with_capacity(token.text.len()), token.text);
        while let [first, others @ ..] = rest {
            let is_pair = token.is_quoted && others.first().is_some_and(|second| self.is_escape(*first, *second));
            let length = if is_pair { 1 } else { self.escaped_length(rest) };
            plain.extend_from_slice(if length == 0 { &rest[..1] } else { &others[..length] });
            rest = &others[length..];
        }
        plain.into()
    }

    /// `stray` is where text follows the closing quote, if there is one.
    fn misquote(&self, text: &[u8], opening: usize, stray: Option<usize>) -> Misquote {
        let [separator_key, quote_key, escape_key] = self.keys;
        let line = &text[opening..opening + self.ends.line_length(&text[opening..])];
        let stray_on_line = stray.and_then(|stray| line.get(stray - opening));
        let what = match stray_on_line {
            Some(_) => "has text after its closing quote",
            None if self.spans_lines => "has a quote that is not closed",
            None => "has a quote that is not closed on its line, and multiLine is false",
        };
        let has_escaped_quote = self.escape != self.quote
            && line.windows(2).any(|pair| [Some(pair[0]), Some(pair[1])] == [self.escape, self.quote]);
        let fix = match stray_on_line {
            Some(byte @ (b';' | b'|' | b',')) => {
                format!("If {} separates fields, set {separator_key} to it", shown(&[*byte]))
            }
            _ if has_escaped_quote => format!("If the character before a quote is plain text, set {escape_key} to ''"),
            _ if self.escape.is_none()
                && line.windows(2).any(|pair| pair[0] == b'\\' && Some(pair[1]) == self.quote) =>
            {
                format!(r"If a backslash makes a quote plain, set {escape_key} to '\\'")
            }
            _ => format!("If quotes are plain text, set {quote_key} to ''"),
        };
        let cause = format!("the field that begins {} {what}. {fix}", shown(line));
        Misquote { position: opening, is_open: stray.is_none() && self.spans_lines, cause }
    }
}
