//! URLs. They are taken apart as written, where the `url` crate would normalize them.

use std::sync::LazyLock;

use datafusion::common::exec_datafusion_err;
use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::registry::{Definition, define};

pub const FUNCTIONS: &[Definition] = &[
    define(
        "parse_url try_parse_url(url, part[, key])",
        "A URL's PROTOCOL, AUTHORITY, USERINFO, HOST, PATH, QUERY, FILE or REF, or one key of its query.",
        |call| match call.count() {
            2 => rows!(call; |url: &str, part: &str| part_of(url, part)),
            _ => rows!(call; |url: &str, part: &str, key: &str| {
                let query = part_of(url, part).filter(|_| part == "QUERY")?;
                query.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
            }),
        },
    ),
    define(
        "url_encode(text)",
        "The text as a form's value in a URL.",
        rows!(|text: &str| { url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>() }),
    ),
    define(
        "url_decode(text)",
        "What url_encode was given.",
        rows!(|text: &str| {
            decode(text)
                .ok_or_else(|| exec_datafusion_err!("In '{text:.100}', each % must come before two hexadecimal digits"))
        }),
    ),
    define("try_url_decode(text)", "As url_decode, but NULL where that fails.", rows!(|text: &str| decode(text))),
];

fn has_whole_escapes(text: &str) -> bool {
    text.split('%').skip(1).all(|rest| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2)
}

fn decode(text: &str) -> Option<String> {
    has_whole_escapes(text).then(|| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned())
}

fn part_of<'a>(url: &'a str, part: &str) -> Option<&'a str> {
    const PARTS: &str = r"(?x)^ (?:(?<PROTOCOL>[A-Za-z][A-Za-z0-9+.-]*):)?
        (?://(?<AUTHORITY> (?:(?<USERINFO>[^@/?\#]*)@)? (?<HOST>[A-Za-z0-9.-]+|\[[0-9A-Fa-f:.]+\]) (?::[0-9]*)?
            | [^/?\#]+ )?)?
        (?<FILE> (?<PATH>/[^?\#\[\]]*|) (?:\?(?<QUERY>[^\#]*))? ) (?:\#(?<REF>[^\#]*))? $";
    // A relative path has no authority, and after a scheme it makes the URL opaque, as in `mailto:a@b`.
    const RELATIVE: &str = r"(?x)^ (?: (?<PROTOCOL>[A-Za-z][A-Za-z0-9+.-]*):[^\#]+
        | (?<FILE> (?<PATH>[^:/?\#\[\]]+(?:/[^?\#\[\]]*)?) (?:\?(?<QUERY>[^\#]*))? ) ) (?:\#(?<REF>[^\#]*))? $";
    static FORMS: LazyLock<Vec<Regex>> = LazyLock::new(|| [PARTS, RELATIVE].into_iter().flat_map(Regex::new).collect());

    let is_illegal = |c: char| c.is_whitespace() || c.is_control() || "\"<>\\^`{|}".contains(c);
    if url.contains(is_illegal) || !has_whole_escapes(url) {
        return None;
    }
    Some(FORMS.iter().find_map(|form| form.captures(url))?.name(part)?.as_str())
}
