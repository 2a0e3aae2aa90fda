//! Expands a statement's variables, but none in a password.

use std::borrow::Cow;
use std::collections::BTreeMap;

use skep_idl::variables::{self, references};

use crate::parser::from_password;
use crate::{Error, Result};

pub fn expand_variables<'a>(sql: &'a str, settings: &BTreeMap<String, String>) -> Result<Cow<'a, str>> {
    if !variables::are_on(settings) {
        return Ok(sql.into());
    }
    let mut is_in_password = false;
    let expanded = variables::expand(sql, settings, |text| {
        is_in_password |= from_password(text).is_some_and(|rest| references(rest).next().is_some());
    });
    // To leave it alone would be no better: one who meant a variable would get a password that anyone can guess.
    if is_in_password {
        return Err(Error::Invalid(
            "A password takes no variable. For one that holds ${...} itself, SET hive.variable.substitute=false".into(),
        ));
    }
    expanded.map_err(|error| match error {
        variables::Error::TooLarge => Error::TooLarge,
        other => Error::Invalid(other.to_string()),
    })
}
