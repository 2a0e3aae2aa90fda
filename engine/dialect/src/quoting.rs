//! Writes names and text so that the parser reads them back unchanged.

use std::fmt::Write;

pub fn quoted_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn quoted_text(text: &str) -> String {
    quoted_text_in(text, '\'')
}

/// `quote` is the single or the double one.
pub fn quoted_text_in(text: &str, quote: char) -> String {
    let (mut quoted, mut chars) = (String::from(quote), text.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            _ if c == quote || c == '\\' => quoted.extend(['\\', c]),
            '\n' => quoted += "\\n",
            '\t' => quoted += "\\t",
            // `${` would be taken for a variable.
            _ if c.is_ascii_control() || (c == '$' && chars.peek() == Some(&'{')) => {
                let _ = write!(quoted, "\\u{:04x}", c as u32);
            }
            _ => quoted.push(c),
        }
    }
    quoted.push(quote);
    quoted
}
