//! The backslash escapes and doubled quotes in a string literal.

use std::str::Chars;

pub fn unescape(text: &str, quote: char) -> String {
    // In UTF-16, since Java's escapes write a character beyond the first plane as two halves.
    let mut units = Vec::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(mut c) = chars.next() {
        if c == quote {
            chars.next();
        } else if c == '\\' {
            if let Some(code) = numeric_escape(&mut chars) {
                match char::from_u32(code) {
                    Some(c) => units.extend_from_slice(c.encode_utf16(&mut [0; 2])),
                    None => units.push(code as u16),
                }
                continue;
            }
            c = match chars.next().unwrap_or('\\') {
                '0' => '\0',
                'b' => '\u{8}',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'Z' => '\u{1a}',
                // LIKE needs these two to keep their backslash.
                wildcard @ ('%' | '_') => {
                    units.push(u16::from(b'\\'));
                    wildcard
                }
                other => other,
            };
        }
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}

/// Reads what follows the backslash in `\uXXXX`, `\UXXXXXXXX` or an octal `\001`.
fn numeric_escape(chars: &mut Chars<'_>) -> Option<u32> {
    let rest = chars.as_str();
    let (digits, radix) = match rest.as_bytes().first()? {
        b'u' => (1..5, 16),
        b'U' => (1..9, 16),
        b'0' | b'1' => (0..3, 8),
        _ => return None,
    };
    let end = digits.end;
    let code = rest.get(digits)?.chars().try_fold(0, |code, digit| Some(code * radix + digit.to_digit(radix)?))?;
    (code <= char::MAX as u32).then(|| *chars = rest[end..].chars())?;
    Some(code)
}
