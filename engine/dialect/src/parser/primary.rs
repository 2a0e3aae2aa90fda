//! The expressions that have no operator outside: literals, names, CASE, lambdas and what is in parentheses.

use data_encoding::HEXUPPER_PERMISSIVE;
use datafusion::common::ScalarValue;

use super::Reader;
use super::lexer::Kind;
use crate::ast::{Expr, ExprKind, Ident};
use crate::{Error, HiveType, Result, literal};

impl Reader<'_> {
    pub(super) fn primary(&mut self) -> Result<Expr> {
        let at = self.offset();
        let kind = if let Some(literal) = self.literal()? {
            literal
        } else if self.at_interval() {
            return self.interval();
        } else if self.words("case") {
            return self.case(at);
        } else if self.at_lambda() {
            let parameters = if self.at("(") { self.list(Self::ident)? } else { vec![self.ident()?] };
            self.expect("->")?;
            ExprKind::Lambda(parameters, Box::new(self.expression()?))
        } else if self.at("exists (") && self.at_query(2) && self.words("exists") {
            ExprKind::Exists(Box::new(self.parenthesized(Self::query_tree)?))
        } else if self.at("(") && self.at_query(1) {
            ExprKind::Scalar(Box::new(self.parenthesized(Self::query_tree)?))
        } else if self.at("(") {
            match <[Expr; 1]>::try_from(self.list(Self::item)?) {
                Ok([only]) => return Ok(only),
                Err(cells) => ExprKind::Row(cells),
            }
        } else if self.words("*") {
            self.star(Vec::new())?
        } else if !self.is_name(0) || self.at_any(&["from", "select", "where", "group by", "order by"]) {
            return self.expected("an expression");
        } else if self.is(1, "(") {
            return self.call();
        } else {
            let path = self.path()?;
            if self.words(". *") { self.star(path)? } else { ExprKind::Name(path) }
        };
        Ok(Expr { kind, at })
    }

    fn literal(&mut self) -> Result<Option<ExprKind>> {
        let position = self.position(self.offset());
        let is_typed = self.peek(1).kind == Kind::String;
        let value = if self.words("null") {
            ScalarValue::Null
        } else if let Some(truth) = self.choose(&[("true", true), ("false", false)]) {
            truth.into()
        } else if self.peek(0).kind == Kind::String {
            std::iter::from_fn(|| self.optional_string()).collect::<String>().into()
        } else if self.peek(usize::from(self.at("-"))).kind == Kind::Number {
            let text = format!("{}{}", if self.words("-") { "-" } else { "" }, self.take_text().to_lowercase());
            literal::number(&text)
                .ok_or_else(|| Error::Invalid(format!("The number {text:.100} is out of its type's range{position}")))?
        } else if is_typed && self.words("x") {
            let digits = self.string()?;
            let bytes = HEXUPPER_PERMISSIVE.decode(format!("{}{digits}", "0".repeat(digits.len() % 2)).as_bytes());
            ScalarValue::Binary(Some(
                bytes.map_err(|_| Error::Syntax(format!("'{digits:.100}' is not hexadecimal{position}")))?,
            ))
        } else if is_typed && self.at_any(&["date", "timestamp", "timestamp_ltz", "timestamp_ntz", "time"]) {
            let data_type: HiveType = self.data_type()?;
            return Ok(Some(ExprKind::TypedLiteral(data_type, self.string()?)));
        } else {
            return Ok(None);
        };
        Ok(Some(ExprKind::Literal(value)))
    }

    fn at_lambda(&self) -> bool {
        let last_name =
            || (1..).step_by(2).find(|ahead| !self.is_name(*ahead) || !self.is(ahead + 1, ",")).unwrap_or(1);
        if self.at("(") { self.is(last_name() + 1, ")") && self.is(last_name() + 2, "->") } else { self.is(1, "->") }
    }

    fn star(&mut self, qualifier: Vec<Ident>) -> Result<ExprKind> {
        let has_list = self.at("except (") && !self.at_query(2) && self.words("except");
        Ok(ExprKind::Star { qualifier, except: if has_list { self.list(Self::primary_name)? } else { Vec::new() } })
    }

    pub(super) fn primary_name(&mut self) -> Result<Expr> {
        Ok(Expr { at: self.offset(), kind: ExprKind::Name(self.path()?) })
    }

    fn case(&mut self, at: usize) -> Result<Expr> {
        let value = (!self.at("when")).then(|| self.expression()).transpose()?;
        let mut branches = Vec::new();
        while branches.is_empty() || self.at("when") {
            for word in ["when", "then"] {
                self.expect(word)?;
                branches.push(self.expression()?);
            }
        }
        branches.extend(self.after("else", Self::expression)?);
        self.expect("end")?;
        Ok(match value {
            Some(value) => Expr { kind: ExprKind::Switch(Box::new(value), branches), at },
            None => Expr::call("case", branches, at),
        })
    }
}
