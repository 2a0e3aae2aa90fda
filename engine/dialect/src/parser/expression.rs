//! Operators, from the loosest to the tightest.

use super::Reader;
use super::lexer::Kind;
use crate::Result;
use crate::ast::{Expr, ExprKind, Ident};

/// Each operator as it is written, the function that it calls, and how tightly it binds.
const OPERATORS: &[(&str, &str, u8)] = &[
    ("> > >", ">>>", 5),
    ("> >", ">>", 5),
    ("<<", "<<", 5),
    ("=", "=", 1),
    ("==", "=", 1),
    ("<=>", "<=>", 1),
    ("<>", "!=", 1),
    ("!=", "!=", 1),
    ("<", "<", 1),
    ("<=", "<=", 1),
    ("!>", "<=", 1),
    (">", ">", 1),
    (">=", ">=", 1),
    ("!<", ">=", 1),
    ("|", "|", 2),
    ("^", "^", 3),
    ("&", "&", 4),
    ("+", "+", 6),
    ("-", "-", 6),
    ("||", "concat", 6),
    ("*", "*", 7),
    ("/", "/", 7),
    ("%", "%", 7),
    ("div", "div", 7),
];

/// The words that can follow an expression or a table, and so are not taken for its alias.
pub(super) const CLAUSE_WORDS: &[&str] = &[
    "anti",
    "cluster by",
    "cross",
    "distribute by",
    "except",
    "fetch",
    "for",
    "from",
    "full",
    "group by",
    "having",
    "inner",
    "insert",
    "intersect",
    "into",
    "join",
    "lateral",
    "left",
    "limit",
    "minus",
    "natural",
    "offset",
    "on",
    "order by",
    "pivot (",
    "qualify",
    "right",
    "select",
    "semi",
    "sort by",
    "tablesample",
    "union",
    "unpivot",
    "using",
    "where",
    "window",
];

impl Reader<'_> {
    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.nested(|reader| reader.chain("or", |reader| reader.chain("and", Self::negation)))
    }

    /// An expression that may have an alias.
    pub(super) fn item(&mut self) -> Result<Expr> {
        let value = self.expression()?;
        let names = if self.at("as (") && self.words("as") {
            self.list(Self::ident)?
        } else {
            self.alias()?.into_iter().collect()
        };
        Ok(if names.is_empty() {
            value
        } else {
            Expr { at: value.at, kind: ExprKind::Aliased(Box::new(value), names) }
        })
    }

    pub(super) fn alias(&mut self) -> Result<Option<Ident>> {
        // A clause's word at the end of a list can only be a name.
        let is_last = [",", ")"].iter().any(|symbol| self.is(1, symbol));
        (self.words("as") || (self.is_name(0) && (is_last || !self.at_any(CLAUSE_WORDS))))
            .then(|| self.ident())
            .transpose()
    }

    /// One call for all terms, so that a long chain is not a deep tree.
    fn chain(&mut self, word: &str, term: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let first = term(self)?;
        let at = self.offset();
        if !self.at(word) {
            return Ok(first);
        }
        let mut terms = vec![first];
        while self.words(word) {
            terms.push(term(self)?);
        }
        Ok(Expr::call(word, terms, at))
    }

    fn negation(&mut self) -> Result<Expr> {
        let at = self.offset();
        if self.any_words(&["not", "!"]) {
            return Ok(Expr::call("not", [self.nested(Self::negation)?], at));
        }
        let value = self.value()?;
        self.predicate(value)
    }

    fn predicate(&mut self, value: Expr) -> Result<Expr> {
        let at = self.offset();
        let negated = |test, is_negated| if is_negated { Expr::call("not", [test], at) } else { test };
        if self.words("is") {
            let is_negated = self.words("not");
            return Ok(if self.any_words(&["null", "unknown"]) {
                Expr::call(if is_negated { "isnotnull" } else { "isnull" }, [value], at)
            } else if let Some(truth) = self.choose(&[("true", true), ("false", false)]) {
                negated(Expr::call("<=>", [Expr::call("and", [value], at), Expr::literal(truth, at)], at), is_negated)
            } else {
                self.expect("distinct from")?;
                negated(Expr::call("<=>", [value, self.value()?], at), !is_negated)
            });
        }
        let is_negated = self.any_words(&["not", "!"]);
        let test = if self.words("between") {
            let low = self.value()?;
            self.expect("and")?;
            Expr::call("between", [value, low, self.value()?], at)
        } else if self.words("in") {
            self.membership(value, at)?
        } else if self.any_words(&["rlike", "regexp"]) {
            Expr::call("rlike", [value, self.value()?], at)
        } else if let Some(test) = self.choose(&[("like", "like"), ("ilike", "ilike")]) {
            if let Some(junction) = self.choose(&[("any", "or"), ("some", "or"), ("all", "and")]) {
                let patterns = self.list(Self::expression)?;
                return Ok(Expr {
                    kind: ExprKind::Quantified { value: Box::new(value), test, is_negated, junction, patterns },
                    at,
                });
            }
            let mut arguments = vec![value, self.value()?];
            arguments.extend(self.after("escape", Self::string)?.map(|escape| Expr::literal(escape, at)));
            Expr::call(test, arguments, at)
        } else {
            self.refuse_any(&["similar to", "collate", "at time zone"])?;
            return if is_negated { self.expected("BETWEEN, IN, LIKE or RLIKE") } else { Ok(value) };
        };
        Ok(negated(test, is_negated))
    }

    fn membership(&mut self, value: Expr, at: usize) -> Result<Expr> {
        if self.at("(") && self.at_query(1) {
            return Ok(Expr {
                kind: ExprKind::In(Box::new(value), Box::new(self.parenthesized(Self::query_tree)?)),
                at,
            });
        }
        let mut arguments = self.list(Self::expression)?;
        arguments.insert(0, value);
        Ok(Expr::call("in", arguments, at))
    }

    /// An expression with no AND, OR, NOT or predicate outside parentheses.
    pub(super) fn value(&mut self) -> Result<Expr> {
        self.operators(1)
    }

    fn operators(&mut self, loosest: u8) -> Result<Expr> {
        let left = self.unary()?;
        if self.operator(loosest).is_none() {
            return Ok(left);
        }
        self.nested(|reader| {
            let mut left = left;
            while let Some((written, name, tightness)) = reader.operator(loosest) {
                let at = reader.offset();
                reader.deepen()?;
                reader.words(written);
                if reader.at_any(&["any (", "some (", "all ("]) && reader.at_query(2) {
                    return reader.refuse("a comparison with ANY, SOME or ALL of a subquery");
                }
                left = Expr::call(name, [left, reader.operators(tightness + 1)?], at);
            }
            Ok(left)
        })
    }

    fn operator(&self, loosest: u8) -> Option<(&'static str, &'static str, u8)> {
        OPERATORS.iter().copied().find(|(written, ..)| self.at(written)).filter(|(.., tightness)| *tightness >= loosest)
    }

    fn unary(&mut self) -> Result<Expr> {
        let at = self.offset();
        let is_literal = self.at("-") && self.peek(1).kind == Kind::Number;
        if !is_literal && let Some(name) = self.choose(&[("-", "negative"), ("+", "positive"), ("~", "~")]) {
            return Ok(Expr::call(name, [self.nested(Self::unary)?], at));
        }
        let value = self.primary()?;
        self.postfix(value)
    }

    fn postfix(&mut self, value: Expr) -> Result<Expr> {
        let at = self.offset();
        let kind = if self.words("[") {
            let key = self.expression()?;
            self.expect("]")?;
            ExprKind::Subscript(Box::new(value), Box::new(key))
        } else if self.words(".") {
            ExprKind::Field(Box::new(value), self.ident()?)
        } else if self.words("::") {
            ExprKind::Cast { value: Box::new(value), to: self.data_type()?, is_try: false }
        } else {
            return Ok(value);
        };
        self.nested(|reader| reader.postfix(Expr { kind, at }))
    }
}
