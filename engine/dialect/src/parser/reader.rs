//! A cursor over tokens, with the small rules that all statements share.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::lexer::{Kind, Position, Token, tokenize};
use super::passwords::may_be_password;
use crate::ast::Ident;
use crate::{Error, MAX_DEPTH, Name, Result};

pub struct Reader<'a> {
    pub sql: &'a str,
    tokens: Vec<Token>,
    next: usize,
    depth: usize,
    /// The tables that the current query has named.
    pub tables: Vec<Name>,
    /// The databases of those that are not among `common_tables`.
    pub databases: BTreeSet<Option<String>>,
    /// What the statement's WITH clauses have defined so far.
    pub common_tables: BTreeSet<String>,
}

/// Reads all of `sql` with `rule`.
pub fn read<T>(sql: &str, rule: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
    let (tables, databases, common_tables) = Default::default();
    let mut reader = Reader { sql, tokens: tokenize(sql)?, next: 0, depth: 0, tables, databases, common_tables };
    let value = rule(&mut reader)?;
    let semicolons = std::iter::from_fn(|| reader.words(";").then_some(())).count();
    match reader.peek(0).kind {
        Kind::End => Ok(value),
        _ if semicolons > 0 => reader.refuse("a second statement in one call"),
        _ => reader.expected("the end of the statement"),
    }
}

impl<'a> Reader<'a> {
    pub fn peek(&self, ahead: usize) -> &Token {
        &self.tokens[(self.next + ahead).min(self.tokens.len() - 1)]
    }

    /// A token as it was written.
    pub fn text(&self, ahead: usize) -> &'a str {
        &self.sql[self.peek(ahead).span.clone()]
    }

    pub fn take_text(&mut self) -> &'a str {
        let text = self.text(0);
        self.next = (self.next + 1).min(self.tokens.len() - 1);
        text
    }

    /// Whether a token is this symbol, or this word with no quotes.
    pub fn is(&self, ahead: usize, expected: &str) -> bool {
        matches!(self.peek(ahead), Token { kind: Kind::Word | Kind::Symbol, value, .. } if value == expected)
    }

    pub fn is_name(&self, ahead: usize) -> bool {
        matches!(self.peek(ahead), Token { kind: Kind::Word | Kind::Quoted, value, .. } if !value.is_empty())
    }

    /// Whether these words and symbols come next.
    pub fn at(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, word)| self.is(ahead, word))
    }

    /// How far ahead each of the remaining tokens is that leaves no parenthesis open.
    pub fn outside_parentheses(&self) -> impl Iterator<Item = usize> {
        let mut depth = 0;
        (0..self.tokens.len() - self.next).filter(move |ahead| {
            depth += i32::from(self.is(*ahead, "(")) - i32::from(self.is(*ahead, ")"));
            depth == 0
        })
    }

    pub fn at_any(&self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.at(words))
    }

    /// Takes all of these words and symbols, or none.
    pub fn words(&mut self, words: &str) -> bool {
        let found = self.at(words);
        self.next += if found { words.split(' ').count() } else { 0 };
        found
    }

    pub fn any_words(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.words(words))
    }

    /// Takes the first of the choices that comes next, and gives what it stands for.
    pub fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(words, _)| self.words(words)).map(|(_, meaning)| *meaning)
    }

    pub fn expect(&mut self, words: &str) -> Result<()> {
        if self.words(words) { Ok(()) } else { self.expected(&words.to_uppercase()) }
    }

    /// Reads `rule` if the words come first.
    pub fn after<T>(&mut self, words: &str, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.words(words).then(|| rule(self)).transpose()
    }

    pub fn ident(&mut self) -> Result<Ident> {
        if !self.is_name(0) {
            return self.expected("a name");
        }
        let written =
            if self.peek(0).kind == Kind::Quoted { self.peek(0).value.clone() } else { self.text(0).to_owned() };
        self.next += 1;
        Ok(Ident { name: written.to_lowercase(), written })
    }

    pub fn identifier(&mut self) -> Result<String> {
        Ok(self.ident()?.name)
    }

    /// `a.b.c`
    pub fn path(&mut self) -> Result<Vec<Ident>> {
        let mut path = vec![self.ident()?];
        while self.is_name(1) && self.words(".") {
            path.push(self.ident()?);
        }
        Ok(path)
    }

    pub fn name(&mut self) -> Result<Name> {
        let path = self.path()?;
        let written = path.iter().map(|part| &part.written).join(".");
        let Some((table, database)) = path.split_last().filter(|_| path.len() <= 3) else {
            return Err(Error::Invalid(format!(
                "{written} is not a table's name, which is [[catalog.]database.]table"
            )));
        };
        let database = (!database.is_empty()).then(|| database.iter().map(|part| &part.name).join("."));
        Ok(Name { database, table: table.name.clone(), written })
    }

    /// `database` or `catalog.database`
    pub fn database(&mut self) -> Result<String> {
        let first = self.identifier()?;
        Ok(self.after(".", Self::identifier)?.map_or(first.clone(), |second| format!("{first}.{second}")))
    }

    pub fn optional(&mut self, kind: Kind) -> Option<String> {
        let value = (self.peek(0).kind == kind).then(|| self.peek(0).value.clone())?;
        self.next += 1;
        Some(value)
    }

    pub fn optional_string(&mut self) -> Option<String> {
        self.optional(Kind::String)
    }

    pub fn string(&mut self) -> Result<String> {
        self.optional_string().map_or_else(|| self.expected("a quoted string"), Ok)
    }

    /// A number with no sign, which `is_valid` accepts.
    pub fn number<T: std::str::FromStr>(&mut self, what: &str, is_valid: impl Fn(&T) -> bool) -> Result<T> {
        let Some(number) = self.text(0).parse().ok().filter(is_valid) else { return self.expected(what) };
        self.next += 1;
        Ok(number)
    }

    /// A string, number, boolean, date or timestamp, as text.
    pub fn constant(&mut self) -> Result<String> {
        let sign = if self.words("-") { "-" } else { "" };
        match self.optional(Kind::Number) {
            Some(digits) => Ok(format!("{sign}{}", digits.trim_end_matches(char::is_alphabetic))),
            _ if !sign.is_empty() => self.expected("a number"),
            _ if self.at_any(&["true", "false"]) => self.identifier(),
            _ => {
                self.any_words(&["date", "timestamp"]);
                self.string()
            }
        }
    }

    /// `item, item, ...`
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.words(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn parenthesized<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let value = rule(self)?;
        self.expect(")").map(|()| value)
    }

    /// `(item, item, ...)`
    pub fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|reader| reader.separated(item))
    }

    pub fn optional_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.at("(") { self.list(item) } else { Ok(Vec::new()) }
    }

    pub fn properties(&mut self) -> Result<BTreeMap<String, String>> {
        let pairs = self.list(|reader| {
            let key = reader.property_key()?;
            reader.words("=");
            Ok((key, reader.constant()?))
        })?;
        Ok(pairs.into_iter().collect())
    }

    pub fn property_key(&mut self) -> Result<String> {
        match self.optional_string() {
            Some(key) => Ok(key),
            None => Ok(self.path()?.iter().map(|part| &part.written).join(".")),
        }
    }

    /// A place among the tokens, for [`Reader::again`].
    pub fn mark(&self) -> usize {
        self.next
    }

    /// Reads `rule` at an earlier place, and then comes back.
    pub fn again<T>(&mut self, mark: usize, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let here = std::mem::replace(&mut self.next, mark);
        rule(self).inspect(|_| self.next = here)
    }

    /// Runs a rule one level down. Any levels that it adds with `deepen` end with it.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        let value = self.deepen().and_then(|()| rule(self));
        self.depth = depth;
        value
    }

    /// For each link in a chain of operators, joins or unions.
    pub fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(Error::TooDeep) } else { Ok(()) }
    }

    pub fn offset(&self) -> usize {
        self.peek(0).span.start
    }

    pub fn position(&self, offset: usize) -> Position<'a> {
        Position(self.sql, offset)
    }

    /// The statement's text from `start` to the end of the last token read.
    pub fn text_since(&self, start: usize) -> &'a str {
        &self.sql[start..self.tokens[self.next - 1].span.end]
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        let found = match self.peek(0).kind {
            Kind::End => "EOF",
            _ if may_be_password(self.sql, self.offset()) => "what may be a password",
            _ => self.text(0),
        };
        Err(Error::Syntax(format!("Expected: {what}, found: {found:.100}{}", self.position(self.offset()))))
    }

    pub fn refuse<T>(&self, what: &str) -> Result<T> {
        Err(Error::unsupported_at(what, self.position(self.offset())))
    }

    /// Refuses any of these clauses by its name.
    pub fn refuse_any(&self, clauses: &[&str]) -> Result<()> {
        clauses
            .iter()
            .find(|words| self.at(words))
            .map_or(Ok(()), |words| self.refuse(&words.trim_end_matches(" (").to_uppercase()))
    }
}
