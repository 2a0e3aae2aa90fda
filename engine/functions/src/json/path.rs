//! The paths of `get_json_object`: `$.store.books[0]['first name']`, with `[*]` for every item.

use datafusion::common::Result;

use super::Json;
use crate::rows::Pattern;

/// `None` for a path that is not valid, which finds nothing.
pub struct JsonPath(Option<Vec<Step>>);

enum Step {
    Field(String),
    Index(usize),
    Every,
}

impl Pattern for JsonPath {
    fn compile(text: &str) -> Result<Self> {
        Ok(Self(text.strip_prefix('$').and_then(steps)))
    }
}

fn steps(mut text: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !text.is_empty() {
        let step;
        (step, text) = if let Some(rest) = text.strip_prefix("['") {
            rest.split_once("']").map(|(name, rest)| (Step::Field(name.into()), rest))?
        } else if let Some(rest) = text.strip_prefix('[') {
            let (index, rest) = rest.split_once(']')?;
            (if index == "*" { Step::Every } else { Step::Index(index.parse().ok()?) }, rest)
        } else {
            let rest = text.strip_prefix('.')?;
            let (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            (Step::Field(Some(name).filter(|name| !["", "*"].contains(name))?.into()), rest)
        };
        steps.push(step);
    }
    Some(steps)
}

impl JsonPath {
    pub fn find(&self, document: Json) -> Option<String> {
        let (steps, mut found) = (self.0.as_ref()?, Vec::new());
        follow(document, steps, false, &mut found);
        found.pop().map(|value| match value {
            Json::String(text) if !steps.iter().any(|step| matches!(step, Step::Every)) => text.into_owned(),
            other => other.to_string(),
        })
    }
}

/// The outermost `[*]` gives a single find bare, and several as an array. Inner ones always give an array.
fn follow<'a>(value: Json<'a>, steps: &[Step], is_inside: bool, found: &mut Vec<Json<'a>>) {
    match (value, steps) {
        (value, []) => found.push(value),
        (Json::Object(fields), [Step::Field(name), rest @ ..]) => {
            if let Some((_, value)) = fields.into_iter().find(|(key, value)| key == name && *value != Json::Null) {
                follow(value, rest, is_inside, found);
            }
        }
        (Json::Array(mut items), [Step::Index(index), rest @ ..]) if *index < items.len() => {
            follow(items.swap_remove(*index), rest, is_inside || matches!(rest, [Step::Every, ..]), found);
        }
        (Json::Array(items), [Step::Every, rest @ ..]) => {
            let mut own = Vec::new();
            match rest {
                [Step::Every, rest @ ..] => items.into_iter().for_each(|item| flatten(item, rest, &mut own)),
                _ => items.into_iter().for_each(|item| follow(item, rest, true, &mut own)),
            }
            match own.len() {
                0 => {}
                1 if !is_inside && !matches!(rest, [Step::Every, ..]) => found.append(&mut own),
                _ => found.push(Json::Array(own)),
            }
        }
        _ => {}
    }
}

fn flatten<'a>(value: Json<'a>, steps: &[Step], found: &mut Vec<Json<'a>>) {
    match value {
        Json::Array(items) if steps.is_empty() => items.into_iter().for_each(|item| flatten(item, steps, found)),
        other => follow(other, steps, true, found),
    }
}
