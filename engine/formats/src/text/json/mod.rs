//! JSON lines, as Spark's `USING json` and Hive's JsonSerDe have them.

mod read;
mod survey;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Fields};
use serde::de::IgnoredAny;
use skep_functions::{Json, JsonOptions, Zone, to_json, types};

use super::charset::Charset;
use super::ends::line_ends;
use super::faults::{Fault, Faults, shown};
use super::options::Options;
use super::records::{Framing, Record};
use super::spelling::{Spelling, compiled};
use super::{RowWriter, Survey, Syntax};
use crate::{Error, Result};

#[derive(Debug)]
pub struct JsonLines {
    /// Spark's `multiLine`, with which a file is one value.
    is_one_value: bool,
    charset: Charset,
    /// For values that are already UTF-8.
    spelling: Spelling,
    writing: JsonOptions,
}

impl JsonLines {
    pub fn new(options: &Options, zone: Zone) -> Result<Self> {
        let mut spelling = Spelling::new(options, zone)?;
        let (is_one_value, keeps_null_fields) = if options.is_spark {
            (options.flag("multiLine")? == Some(true), options.flag("ignoreNullFields")? == Some(false))
        } else {
            options.require("json.binary.format", "base64")?;
            options.require("text.ignore.extra.fields", "true")?;
            options.require("text.null.empty.line", "false")?;
            (false, true)
        };
        let (timestamp, zone) = spelling.timestamp_form()?.unwrap_or((compiled("yyyy-MM-dd HH:mm:ss.SSSSSS")?, zone));
        let writing = JsonOptions { zone, date: spelling.date.clone(), timestamp: Some(timestamp), keeps_null_fields };
        let charset = std::mem::replace(&mut spelling.charset, Charset::Utf8);
        Ok(Self { is_one_value, charset, spelling, writing })
    }

    fn texts<'a>(&self, records: &'a [Record], faults: &mut Faults) -> Vec<(u64, Cow<'a, str>)> {
        let text = |record: &'a Record| {
            let text = self.charset.decode(&record.bytes);
            if text.is_none() {
                let sound = record.bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()).as_bytes();
                let cause = || format!("{} {}", shown(&record.bytes[sound.len()..]), self.spelling.not_utf8());
                faults.add_at(Fault::Fatal, record.line + line_ends(0, sound), cause);
            }
            Some((record.line, text?))
        };
        records.iter().filter_map(text).collect()
    }

    /// A value for each row. Spark reads an array as a row for each of its items.
    fn documents<'a>(&self, texts: &'a [(u64, Cow<str>)], faults: &mut Faults) -> Vec<Json<'a>> {
        // A file that is one value and does not parse would be a single row of NULL, which helps nobody.
        let is_forgiving = self.spelling.is_spark && !self.is_one_value;
        let not_json = if is_forgiving { Fault::NotJson } else { Fault::Fatal };
        let mut documents = Vec::new();
        for (line, text) in texts {
            let mut rest = &**text;
            let parsed = Json::take(&mut rest);
            if parsed.is_some() && !rest.trim().trim_start_matches(',').is_empty() {
                let (rest, fault) = (rest.trim_start(), if is_forgiving { Fault::AfterJson } else { Fault::Fatal });
                let line = line + line_ends(0, &text.as_bytes()[..text.len() - rest.len()]);
                faults.add_at(fault, line, || format!("{} follows the end of a JSON value", shown(rest.as_bytes())));
            }
            let values = match parsed {
                Some(Json::Array(items)) if self.spelling.is_spark => items,
                other => vec![other.unwrap_or(Json::Null)],
            };
            let (mut line, mut counted) = (*line, 0);
            for value in values {
                if let Some(start) = start_of(&value, text).filter(|_| self.is_one_value) {
                    (line, counted) = (line + line_ends(0, &text.as_bytes()[counted..start]), start);
                }
                let row = faults.begin_row(line);
                if !matches!(value, Json::Object(_)) {
                    faults.add(not_json, row, || self.why_no_object(text));
                }
                documents.push(value);
            }
        }
        documents
    }

    fn why_no_object(&self, text: &str) -> String {
        let start = shown(text.trim().as_bytes());
        match serde_json::from_str::<IgnoredAny>(text) {
            Err(error) if self.is_one_value => format!("the file is not JSON: {error}"),
            Err(error) if error.is_eof() => format!(
                "{start} is not a whole JSON object. Put each on one line{}",
                if self.spelling.is_spark { ", or set multiLine" } else { "" }
            ),
            Err(error) => format!("{start} is not JSON from its character {} on", error.column()),
            Ok(_) => format!("{start} is not a JSON object"),
        }
    }
}

/// Where an object's first key is in the text that it was parsed from.
fn start_of(value: &Json, text: &str) -> Option<usize> {
    let Json::Object(fields) = value else { return None };
    let (Cow::Borrowed(key), _) = fields.first()? else { return None };
    key.as_ptr().addr().checked_sub(text.as_ptr().addr())
}

impl Syntax for JsonLines {
    fn framing(&self) -> Framing<'_> {
        if self.is_one_value { Framing::File } else { Framing::Line }
    }

    fn objection_to(&self, data_type: &DataType) -> Option<&'static str> {
        fn key_of(data_type: &DataType) -> Option<&DataType> {
            matches!(data_type, DataType::Map(..)).then(|| types::children(data_type)[0])
        }
        if self.spelling.is_spark {
            types::contains(data_type, |inner| key_of(inner).is_some_and(|key| !key.is_string()))
                .then_some("the keys of a map in Spark's JSON are strings")
        } else {
            types::contains(data_type, |inner| {
                key_of(inner).is_some_and(|key| key.is_nested() || *key == types::BINARY)
            })
            .then_some("the keys of a map in JSON cannot be binary or nested")
        }
    }

    fn skips(&self, record: &[u8], _: usize) -> bool {
        record.trim_ascii().is_empty()
    }

    fn labels(&self, _: &[u8]) -> Option<Vec<String>> {
        None
    }

    fn read(&self, records: &[Record], table: &Fields, wanted: &[usize], faults: &mut Faults) -> Result<Vec<ArrayRef>> {
        let texts = self.texts(records, faults);
        self.columns(&self.documents(&texts, faults), table, wanted, faults)
    }

    fn writer<'a>(&'a self, batch: &RecordBatch) -> Result<RowWriter<'a>> {
        if self.is_one_value {
            return Err(Error::Declaration("JSON is written a row to a line, which multiLine would misread".into()));
        }
        let lines = to_json(&(Arc::new(StructArray::from(batch.clone())) as ArrayRef), &self.writing)?;
        Ok(Box::new(move |row, out| {
            let line = lines[row].as_deref().unwrap_or_default();
            let refusal = || Error::Invalid(format!("Cannot write {}: {}", shown(line.as_bytes()), Charset::LACKS_IT));
            out.extend_from_slice(&self.charset.encode(line).ok_or_else(refusal)?);
            Ok(())
        }))
    }

    fn survey(&self) -> Option<Box<dyn Survey + '_>> {
        Some(Box::new(survey::Keys::new(self)))
    }
}
