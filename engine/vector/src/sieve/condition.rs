//! One of the conditions that a filter joins with AND.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, IsNotNullExpr, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction, split_conjunction};
use itertools::Itertools;

use super::wildcards::Wildcards;
use crate::page::{Coded, Numbers, batch_of, with_offsets};
use crate::whole::{is_whole, number};
use crate::{Page, Pages, Rows};

#[derive(Debug)]
pub struct Condition {
    /// The pages that it reads.
    columns: Vec<usize>,
    schema: SchemaRef,
    /// In terms of `schema`.
    expression: PhysicalExprRef,
    /// If it holds for just the numbers from one to the other.
    range: Option<(i64, i64)>,
    wildcards: Option<Wildcards>,
}

impl Condition {
    /// The bounds on one column become one condition.
    pub fn all_of(predicate: &PhysicalExprRef, schema: &Schema) -> Result<Vec<Self>> {
        let mut all = Vec::<Self>::new();
        for term in split_conjunction(predicate) {
            let columns = collect_columns(term).iter().map(Column::index).sorted().dedup().collect_vec();
            let expression = renumbered(term, |column| columns.partition_point(|other| *other < column))?;
            let schema = Arc::new(schema.project(&columns)?);
            let range = range_of(&expression, &schema);
            let earlier = all.iter_mut().find(|other| other.columns == columns && other.range.is_some());
            if let Some((earlier, (low, high))) = earlier.zip(range) {
                earlier.range = earlier.range.map(|(least, most)| (least.max(low), most.min(high)));
                earlier.expression = conjunction([Arc::clone(&earlier.expression), expression]);
            } else {
                all.push(Self { columns, schema, wildcards: Wildcards::of(&expression), expression, range });
            }
        }
        Ok(all)
    }

    /// Says whether there was a way that is quick and cannot fail.
    pub fn apply_quickly(&self, pages: &mut Pages) -> Result<bool> {
        let [column] = self.columns[..] else { return Ok(false) };
        match (&pages.columns[column], self.range) {
            (Page::Numbers(page), Some(range)) => retain_range(&mut pages.rows, page, range),
            (Page::Coded(page), _) => return Ok(self.apply_to_values(&mut pages.rows, page)),
            (_, Some(_)) => self.apply(pages)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Tests each different value once. One that fails may belong to no row that is still wanted.
    fn apply_to_values(&self, rows: &mut Rows, Coded { codes, values }: &Coded) -> bool {
        let Ok(flags) = self.flags(vec![Arc::clone(values)], values.len()) else { return false };
        let mut passes = [false; 256];
        flags.set_indices().for_each(|code| passes[code] = true);
        match flags.count_set_bits() {
            0 => *rows = Rows::NONE,
            all if all == values.len() => {}
            _ => rows.retain(codes, |code| passes[usize::from(code)]),
        }
        true
    }

    pub fn apply(&self, Pages { columns, rows }: &mut Pages) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        if let Some(wildcards) = &self.wildcards
            && let Page::Plain(page) = &columns[self.columns[0]]
            && let Some(strings) = page.as_string_view_opt()
        {
            wildcards.retain(rows, strings);
            return Ok(());
        }
        let values = self.columns.iter().map(|column| columns[*column].take(rows)).try_collect()?;
        rows.retain_flagged(&self.flags(values, rows.len())?);
        Ok(())
    }

    fn flags(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        let outcomes = self.expression.evaluate(&batch_of(&self.schema, columns, rows)?)?.into_array(rows)?;
        let outcomes = as_boolean_array(&outcomes)?;
        Ok(outcomes.nulls().map_or_else(|| outcomes.values().clone(), |nulls| outcomes.values() & nulls.inner()))
    }
}

fn range_of(term: &PhysicalExprRef, schema: &Schema) -> Option<(i64, i64)> {
    let data_type = schema.fields().first()?.data_type();
    if let Some(test) = term.downcast_ref::<IsNotNullExpr>() {
        return (test.arg().is::<Column>() && is_whole(data_type)).then_some((i64::MIN, i64::MAX));
    }
    let comparison = term.downcast_ref::<BinaryExpr>().filter(|comparison| comparison.left().is::<Column>())?;
    let limit = comparison.right().downcast_ref::<Literal>()?.value();
    let limit = number(limit).filter(|_| limit.data_type() == *data_type)?;
    match comparison.op() {
        Operator::Eq => Some((limit, limit)),
        Operator::Lt => Some((i64::MIN, limit.checked_sub(1)?)),
        Operator::LtEq => Some((i64::MIN, limit)),
        Operator::Gt => Some((limit.checked_add(1)?, i64::MAX)),
        Operator::GtEq => Some((limit, i64::MAX)),
        _ => None,
    }
}

fn retain_range(rows: &mut Rows, page: &Numbers, (low, high): (i64, i64)) {
    let (low, high) = (low.max(page.least), high.min(page.most));
    if low > high {
        return *rows = Rows::NONE;
    }
    if (low, high) != (page.least, page.most) {
        let (start, length) = (low.abs_diff(page.least), high.abs_diff(low));
        with_offsets!(&page.offsets, all => rows.retain(all, |offset| u64::from(offset).wrapping_sub(start) <= length));
    }
    rows.retain_valid(page.nulls.as_ref());
}

/// With each column at the position that `new` gives for its old one.
pub fn renumbered(expression: &PhysicalExprRef, new: impl Fn(usize) -> usize) -> Result<PhysicalExprRef> {
    let renumbered = Arc::clone(expression).transform_up(|node| match node.downcast_ref::<Column>() {
        Some(column) => Ok(Transformed::yes(Arc::new(Column::new(column.name(), new(column.index()))))),
        None => Ok(Transformed::no(node)),
    });
    Ok(renumbered?.data)
}
