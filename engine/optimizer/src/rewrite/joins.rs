//! How a block's leaves are joined.
//!
//! A left, semi or anti join treats each row of its left side by itself, so it gives the same rows whether inner joins
//! and filters come before or after it. Any order of those therefore has one form here.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};
use itertools::Itertools;

use super::block::Leaf;
use super::steps::{filter, join};

/// The product of the leaves and the full joins, then the other outer joins in turn, then the conditions.
#[derive(Clone, Default)]
pub struct Joins {
    pub leaves: Vec<usize>,
    pub outer: Vec<Outer>,
    pub conditions: Vec<Expr>,
}

#[derive(Clone)]
pub struct Outer {
    pub kind: JoinType,
    /// Only a full join has a left side of its own.
    pub left: Option<Joins>,
    pub right: Joins,
    pub on: Vec<Expr>,
}

type Change<'a> = &'a dyn Fn(&Expr) -> Option<Expr>;

impl Joins {
    /// The same joins, of other leaves and with other conditions.
    pub fn mapped(&self, leaf: &dyn Fn(usize) -> usize, change: Change) -> Option<Self> {
        let all = |terms: &[Expr]| terms.iter().map(change).collect::<Option<_>>();
        let outer = self.outer.iter().map(|Outer { kind, left, right, on }| {
            let left = if let Some(left) = left { Some(left.mapped(leaf, change)?) } else { None };
            Some(Outer { kind: *kind, left, right: right.mapped(leaf, change)?, on: all(on)? })
        });
        Some(Self {
            leaves: self.leaves.iter().copied().map(leaf).collect(),
            outer: outer.collect::<Option<_>>()?,
            conditions: all(&self.conditions)?,
        })
    }

    /// What is left to join, if `part` has no join that this lacks. Their conditions are not compared.
    pub fn without(mut self, part: &Self) -> Option<Self> {
        for leaf in &part.leaves {
            self.leaves.remove(self.leaves.iter().position(|own| own == leaf)?);
        }
        for outer in &part.outer {
            self.outer.remove(self.outer.iter().position(|own| own.is_same(outer))?);
        }
        Some(self)
    }

    pub fn is_empty(&self) -> bool {
        self.leaves.is_empty() && self.outer.is_empty()
    }

    fn is_same(&self, other: &Self) -> bool {
        are_same(&self.conditions, &other.conditions) && self.clone().without(other).is_some_and(|rest| rest.is_empty())
    }

    /// `first` is joined as one more leaf.
    pub fn build(self, first: Option<LogicalPlan>, leaves: &[Leaf]) -> Option<LogicalPlan> {
        let mut factors = Vec::from_iter(first);
        for leaf in self.leaves {
            factors.push(leaves[leaf].build()?);
        }
        let mut later = Vec::new();
        for Outer { kind, left, right, on } in self.outer {
            let right = right.build(None, leaves)?;
            match left {
                Some(left) => factors.push(join(left.build(None, leaves)?, right, kind, on)?),
                None => later.push((right, kind, on)),
            }
        }
        let mut factors = factors.into_iter();
        let first = factors.next()?;
        let product = factors.try_fold(first, |left, right| join(left, right, JoinType::Inner, Vec::new()))?;
        // DataFusion finds the keys of a product in the filter right above it.
        let is_ready = |term: &Expr| term.column_refs().into_iter().all(|column| product.schema().has_column(column));
        let (early, late): (Vec<_>, Vec<_>) = self.conditions.into_iter().partition(is_ready);
        let plan = filter(product, early)?;
        filter(later.into_iter().try_fold(plan, |left, (right, kind, on)| join(left, right, kind, on))?, late)
    }
}

impl Outer {
    fn is_same(&self, other: &Self) -> bool {
        self.kind == other.kind
            && are_same(&self.on, &other.on)
            && self.right.is_same(&other.right)
            && self.left.iter().zip(&other.left).all(|(own, other)| own.is_same(other))
    }
}

pub fn are_same(left: &[Expr], right: &[Expr]) -> bool {
    left.iter().collect::<HashSet<_>>() == right.iter().collect()
}

/// The ways to give each of a view's leaves one of the query's that reads the same table.
pub fn pairings(view: &[Leaf], query: &[Leaf]) -> impl Iterator<Item = Vec<usize>> + use<> {
    /// Only a table that is joined with itself gives more than one.
    const MAX_TRIED: usize = 256;
    let is_same = |a: &Leaf, b: &Leaf| a.table().zip(b.table()).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
    let choices = view.iter().map(|own| query.iter().positions(|other| is_same(own, other)).collect_vec());
    choices.collect_vec().into_iter().multi_cartesian_product().take(MAX_TRIED).filter(|all| all.iter().all_unique())
}
