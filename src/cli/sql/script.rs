//! Cuts a script at the semicolons that are outside quotes and comments.

use crate::secrets::tokens::{Kind, tokens};

#[derive(Debug, Default)]
pub struct Script<'a> {
    pub statements: Vec<&'a str>,
    /// What follows the last semicolon, unless that is only space and closed comments.
    pub unfinished: Option<&'a str>,
    /// The line of a quote or comment that is never closed.
    pub unclosed_line: Option<usize>,
}

pub fn split(text: &str) -> Script<'_> {
    let (mut script, mut start, mut has_code) = (Script::default(), 0, false);
    for token in tokens(text) {
        if token.is(";") {
            script.statements.extend(has_code.then(|| text[start..token.start].trim()));
            (start, has_code) = (token.end(), false);
        } else if token.is_unclosed {
            (has_code, script.unclosed_line) = (true, Some(1 + text[..token.start].matches('\n').count()));
        } else {
            has_code |= token.kind != Kind::Comment;
        }
    }
    script.unfinished = has_code.then(|| text[start..].trim());
    script
}
