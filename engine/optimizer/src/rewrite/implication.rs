//! Whether every row that passes some conditions passes another. "No" may also mean "not known".

use std::collections::{HashMap, HashSet};

use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::block::Block;
use super::ranges::Ranges;

/// Conditions that all hold, in their normal spelling.
pub struct Premises<'a> {
    block: &'a Block,
    terms: HashSet<&'a Expr>,
    ranges: HashMap<&'a Expr, Ranges>,
    /// For each OR that is not about one value, its cases.
    choices: Vec<Vec<Self>>,
}

impl<'a> Premises<'a> {
    pub fn new(terms: impl IntoIterator<Item = &'a Expr>, block: &'a Block) -> Self {
        let mut all = Self { block, terms: HashSet::new(), ranges: HashMap::new(), choices: Vec::new() };
        for term in terms {
            all.terms.insert(term);
            if let Some((subject, own)) = Ranges::of(term, true, block) {
                let known = all.ranges.remove(subject);
                all.ranges.insert(subject, known.into_iter().fold(own, Ranges::and));
            } else if let cases @ [_, _, ..] = &split_binary(term, Operator::Or)[..] {
                all.choices.push(cases.iter().map(|case| Self::new(split_conjunction(case), block)).collect());
            }
        }
        all
    }

    pub fn imply(&self, goal: &Expr) -> bool {
        self.give(goal) || self.choices.iter().any(|cases| cases.iter().all(|case| case.imply(goal)))
    }

    /// Without going through cases.
    fn give(&self, goal: &Expr) -> bool {
        let by_ranges = |(subject, wanted)| self.ranges.get(subject).is_some_and(|known| known.is_within(wanted));
        self.terms.contains(goal)
            || Ranges::of(goal, true, self.block).is_some_and(by_ranges)
            || match goal {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => self.give(left) && self.give(right),
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => self.give(left) || self.give(right),
                _ => false,
            }
    }
}
