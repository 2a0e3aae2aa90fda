//! Filters a scan's pages before they are unpacked. Each test sees only the rows that those before it have left, and a
//! column is unpacked only for the rows that pass them all.

mod condition;
mod exec;
mod paged;
mod wildcards;

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;

use self::condition::Condition;
pub use self::condition::renumbered;
pub use self::exec::SieveExec;
pub use self::paged::{PageStream, Paged, Unpaged, measured};
use crate::page::with_offsets;
use crate::whole::Wholes;
use crate::{Page, Pages, Promised};

/// A key set that passes more than this share of the rows costs more than it saves, since the join tests them again.
const USELESS_SHARE: f32 = 0.75;
/// It is still tried on one block in so many, as the rows may change.
const TRIAL_INTERVAL: usize = 16;

#[derive(Debug, Clone)]
pub struct Sieve {
    /// The last of those that were applied passed the most rows.
    tests: Vec<Test>,
    blocks: usize,
}

#[derive(Debug, Clone)]
struct Test {
    kind: Kind,
    /// Of the rows that it has seen lately.
    passing: f32,
}

#[derive(Debug, Clone)]
enum Kind {
    /// With its place in the query.
    Condition(usize, Arc<Condition>),
    KeySet(usize, Promised),
}

impl Sieve {
    pub fn new(predicate: Option<&PhysicalExprRef>, sets: Vec<(usize, Promised)>, schema: &Schema) -> Result<Self> {
        let conditions = predicate.map_or(Ok(Vec::new()), |predicate| Condition::all_of(predicate, schema))?;
        let conditions = conditions.into_iter().enumerate().map(|(place, one)| Kind::Condition(place, Arc::new(one)));
        let kinds = conditions.chain(sets.into_iter().map(|(column, set)| Kind::KeySet(column, set)));
        Ok(Self { tests: kinds.map(|kind| Test { kind, passing: 0.5 }).collect(), blocks: 0 })
    }

    pub fn is_empty(&self) -> bool {
        self.tests.is_empty()
    }

    /// The tests that are quick and cannot fail go first, the strictest in front. The others follow as they were
    /// written, so that one can guard the next.
    pub fn apply(&mut self, pages: &mut Pages) -> Result<()> {
        let (is_trial, mut slow) = (self.blocks.is_multiple_of(TRIAL_INTERVAL), Vec::new());
        self.blocks += 1;
        self.tests.sort_by(|a, b| a.passing.total_cmp(&b.passing));
        for Test { kind, passing } in &mut self.tests {
            let before = pages.rows.len();
            match &*kind {
                _ if before == 0 => return Ok(()),
                Kind::KeySet(..) if *passing > USELESS_SHARE && !is_trial => continue,
                Kind::KeySet(column, set) => retain_members(pages, *column, set)?,
                Kind::Condition(place, condition) => {
                    if !condition.apply_quickly(pages)? {
                        slow.push((place, condition));
                        continue;
                    }
                }
            }
            *passing += (pages.rows.len() as f32 / before as f32 - *passing) / 4.0;
        }
        slow.sort_by_key(|(place, _)| **place);
        slow.into_iter().try_for_each(|(_, condition)| condition.apply(pages))
    }
}

fn retain_members(Pages { columns, rows }: &mut Pages, column: usize, set: &Promised) -> Result<()> {
    let Some(set) = set.get() else { return Ok(()) };
    let has = set.test();
    match &columns[column] {
        Page::Numbers(page) if set.bounds.is_none_or(|(least, most)| most < page.least || page.most < least) => {
            *rows = crate::Rows::NONE;
        }
        Page::Numbers(page) => {
            let least = page.least;
            with_offsets!(&page.offsets, all => rows.retain(all, |offset| has(least.wrapping_add(offset.into()))));
            rows.retain_valid(page.nulls.as_ref());
        }
        page => {
            let keys = Wholes::of(&page.unpacked()?)?;
            rows.retain(&keys.values, has);
            rows.retain_valid(keys.nulls.as_ref());
        }
    }
    Ok(())
}
