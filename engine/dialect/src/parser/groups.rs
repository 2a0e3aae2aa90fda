//! Resource groups and their classifiers.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use itertools::Itertools;
use skep_metastore::groups::{Conditions, QueryType};
use skep_metastore::rights::check_user_name;

use super::Reader;
use super::access::MAX_ROLE_LENGTH;
use super::ddl::check_name;
use super::lexer::Kind;
use crate::groups::{Alteration, Properties, Show, Statement};
use crate::{Error, Result};

const MAX_NAME_LENGTH: usize = 64;
/// In bytes. Every worker keeps all classifiers in memory.
const MAX_DATABASES_LENGTH: usize = 4096;

impl Reader<'_> {
    pub(super) fn group_statement(&mut self) -> Result<Option<Statement>> {
        Ok(Some(if self.words("show resource groups") {
            Statement::Show(if self.words("all") { Show::All } else { Show::Own })
        } else if self.words("show resource group") {
            Statement::Show(Show::One(self.resource_name()?))
        } else if self.at_resource_called_group() {
            return Ok(None);
        } else if self.words("create resource group") {
            let (if_not_exists, name) = (self.words("if not exists"), self.resource_name()?);
            check_name(&name, MAX_NAME_LENGTH)?;
            let classifiers = self.after("to", |reader| reader.separated(Self::classifier))?.unwrap_or_default();
            self.expect("with")?;
            Statement::Create { name, if_not_exists, classifiers, properties: self.group_properties()? }
        } else if self.words("alter resource group") {
            Statement::Alter { name: self.resource_name()?, change: self.group_alteration()? }
        } else if self.words("drop resource group") {
            Statement::Drop { if_exists: self.words("if exists"), name: self.resource_name()? }
        } else {
            return Ok(None);
        }))
    }

    fn at_resource_called_group(&self) -> bool {
        self.at_any(&["create resource group properties (", "alter resource group set properties"])
            || (self.at("drop resource group") && (self.peek(3).kind == Kind::End || self.is(3, ";")))
    }

    fn group_alteration(&mut self) -> Result<Alteration> {
        if self.words("add") {
            self.separated(Self::classifier).map(Alteration::AddClassifiers)
        } else if self.words("drop all") {
            Ok(Alteration::DropAllClassifiers)
        } else if self.words("drop") {
            self.list(|reader| reader.number("a classifier's id", |_| true)).map(Alteration::DropClassifiers)
        } else if self.words("with") {
            self.group_properties().map(Alteration::Set)
        } else {
            self.expected("ADD, DROP or WITH")
        }
    }

    fn group_properties(&mut self) -> Result<Properties> {
        let properties = self.list(|reader| {
            let key = reader.property_key()?.to_lowercase();
            reader.expect("=").and_then(|()| reader.constant()).map(|value| (key, value))
        })?;
        if let Some(key) = properties.iter().map(|(key, _)| key).duplicates().next() {
            return Err(Error::Invalid(format!("The property '{key:.100}' is given twice")));
        }
        Ok(properties)
    }

    fn classifier(&mut self) -> Result<Conditions> {
        let mut conditions = Conditions::default();
        let keys = self.list(|reader| reader.classifier_condition(&mut conditions))?;
        match keys.into_iter().duplicates().next() {
            Some(key) => Err(Error::Invalid(format!("A classifier has two conditions on {key}. Make two of it"))),
            None => Ok(conditions),
        }
    }

    /// Returns the condition's key.
    fn classifier_condition(&mut self, conditions: &mut Conditions) -> Result<String> {
        let key = self.property_key()?.to_lowercase();
        let mut value = || self.expect("=").and_then(|()| self.string());
        match key.as_str() {
            "user" => {
                let user = conditions.user.insert(value()?);
                check_user_name(user).map_err(|error| Error::Invalid(error.to_string()))?;
            }
            "role" => check_name(conditions.role.insert(value()?.to_lowercase()), MAX_ROLE_LENGTH)?,
            "source_ip" => conditions.source_ip = Some(block(&value()?)?),
            "db" => conditions.databases = databases(&value()?)?,
            "query_type" => {
                let names = if self.words("in") {
                    self.list(Self::string)?
                } else {
                    vec![self.expect("=").and_then(|()| self.string())?]
                };
                conditions.query_types = names.iter().map(|name| query_type(name)).try_collect()?;
            }
            _ => {
                return Err(Error::Unsupported(format!(
                    "the condition {key:.100} in a classifier, which takes user, role, query_type, source_ip and db"
                )));
            }
        }
        Ok(key)
    }
}

fn query_type(name: &str) -> Result<QueryType> {
    let found = QueryType::ALL.into_iter().find(|one| one.name().eq_ignore_ascii_case(name));
    found.ok_or_else(|| Error::Invalid(format!("query_type must be 'select' or 'insert', not '{name:.100}'")))
}

fn block(text: &str) -> Result<IpNet> {
    let block = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
    block.map_err(|_| {
        Error::Invalid(format!("source_ip must be an address or a block such as 10.1.0.0/16, not '{text:.100}'"))
    })
}

fn databases(text: &str) -> Result<BTreeSet<String>> {
    let names: BTreeSet<_> = text.split(',').map(|name| name.trim().to_lowercase()).collect();
    if text.len() > MAX_DATABASES_LENGTH || names.iter().any(|name| name.is_empty() || name.contains(char::is_control))
    {
        return Err(Error::Invalid(format!(
            "db must be names of databases with commas between them, in at most {MAX_DATABASES_LENGTH} bytes"
        )));
    }
    Ok(names)
}
