//! Function calls, with the words that some have between their arguments, and windows.

use super::Reader;
use crate::Result;
use crate::ast::{Bound, Call, Expr, ExprKind, Frame, Window};

impl Reader<'_> {
    pub(super) fn call(&mut self) -> Result<Expr> {
        let at = self.offset();
        let mut call = Call { name: self.identifier()?, ..Call::default() };
        self.expect("(")?;
        if let name @ ("cast" | "try_cast") = call.name.as_str() {
            let value = Box::new(self.expression()?);
            self.expect("as")?;
            let kind = ExprKind::Cast { value, to: self.data_type()?, is_try: name == "try_cast" };
            return self.expect(")").map(|()| Expr { kind, at });
        }
        if !self.at(")") {
            self.arguments(&mut call)?;
        }
        let null_treatments = [("ignore nulls", true), ("respect nulls", false)];
        call.ignore_nulls = self.choose(&null_treatments);
        self.expect(")")?;

        call.within_group =
            self.after("within group", |reader| reader.parenthesized(Self::order_by))?.unwrap_or_default();
        if self.words("filter ( where") {
            call.filter = Some(self.expression()?);
            self.expect(")")?;
        }
        call.ignore_nulls = self.choose(&null_treatments).or(call.ignore_nulls);
        if (self.is(1, "(") || self.is_name(1)) && !self.is(1, "from") {
            call.over = self.after("over", Self::window)?;
        }
        Ok(Expr { kind: ExprKind::Call(Box::new(call)), at })
    }

    fn arguments(&mut self, call: &mut Call) -> Result<()> {
        let at = self.offset();
        call.arguments = match call.name.as_str() {
            "extract" if self.is(1, "from") => {
                let field = self.take_text().trim_matches(['\'', '"']);
                self.expect("from")?;
                vec![Expr::literal(field, at), self.expression()?]
            }
            "trim" => return self.trim(call),
            "position" => {
                let mut arguments = vec![self.value()?];
                while self.any_words(&["in", ","]) {
                    arguments.push(self.value()?);
                }
                arguments
            }
            "substring" | "substr" | "overlay" => {
                let mut arguments = vec![self.expression()?];
                while self.any_words(&[",", "placing", "from", "for"]) {
                    arguments.push(self.expression()?);
                }
                arguments
            }
            "struct" => self.separated(Self::item)?,
            _ => {
                call.is_distinct = !(self.is_name(1) && self.words("all")) && self.words("distinct");
                self.separated(|reader| {
                    if reader.is(1, "=>") { reader.refuse("a named argument") } else { reader.expression() }
                })?
            }
        };
        // These take a unit first, as a bare word.
        if let "timestampadd" | "timestampdiff" | "date_add" | "dateadd" | "datediff" | "date_diff" = call.name.as_str()
            && let [unit, _, _] = &mut call.arguments[..]
            && let Some(word) = unit.own_name()
        {
            *unit = Expr::literal(word.name.as_str(), at);
        }
        if self.at("order by") { self.refuse("ORDER BY inside a call") } else { Ok(()) }
    }

    /// `trim([[BOTH | LEADING | TRAILING] [characters] FROM] text)`
    fn trim(&mut self, call: &mut Call) -> Result<()> {
        if !self.is(1, ")")
            && let Some(name) = self.choose(&[("both", "trim"), ("leading", "ltrim"), ("trailing", "rtrim")])
        {
            call.name = name.into();
        }
        self.words("from");
        call.arguments.push(self.expression()?);
        if self.any_words(&["from", ","]) {
            call.arguments.push(self.expression()?);
        }
        Ok(())
    }

    /// A window's name, or its clauses in parentheses.
    pub(super) fn window(&mut self) -> Result<Window> {
        if !self.at("(") {
            return Ok(Window { base: Some(self.identifier()?), ..Window::default() });
        }
        self.parenthesized(|reader| {
            let has_base = reader.is_name(0) && !reader.is(1, "by") && !reader.at_any(&["rows", "range", "groups"]);
            let mut window = Window { base: has_base.then(|| reader.identifier()).transpose()?, ..Window::default() };
            if reader.any_words(&["partition by", "distribute by", "cluster by"]) {
                window.partition_by = reader.separated(Self::expression)?;
            }
            if reader.any_words(&["order by", "sort by"]) {
                window.order_by = reader.separated(Self::sort_item)?;
            }
            if let Some(is_range) = reader.choose(&[("rows", false), ("range", true)]) {
                let (has_end, start) = (reader.words("between"), reader.bound()?);
                let end = if has_end { reader.expect("and").and_then(|()| reader.bound())? } else { Bound::CurrentRow };
                window.frame = Some(Frame { is_range, start, end });
            }
            reader.refuse_any(&["groups", "exclude"]).map(|()| window)
        })
    }

    fn bound(&mut self) -> Result<Bound> {
        if self.words("current row") {
            return Ok(Bound::CurrentRow);
        }
        let distance = (!self.words("unbounded")).then(|| self.value()).transpose()?;
        if self.words("preceding") {
            Ok(Bound::Preceding(distance))
        } else {
            self.expect("following").map(|()| Bound::Following(distance))
        }
    }
}
