//! SELECT: its clauses are bound first, and then made into steps in the order in which they run.

use std::collections::HashMap;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use skep_functions::SortKey;

use super::Binder;
use super::aggregate::{Groups, UNGROUPED};
use super::names::{Deferred, Env};
use super::reshape::Generator;
use super::rows::{Field, Rows, columns_in};
use crate::ast::{self, ExprKind};
use crate::{HiveType, Result};

/// A select list.
#[derive(Default)]
struct Outputs {
    fields: Vec<Field>,
    /// Where each field was written.
    offsets: Vec<usize>,
    generators: Vec<Generator>,
}

impl Binder<'_> {
    /// With `is_scalar`, the field of a correlated aggregate may be left as an expression, which also holds for an
    /// enclosing row that finds no group.
    pub(super) fn select(
        &self,
        select: &ast::Select,
        query: Option<&ast::Query>,
        is_scalar: bool,
        around: &Env,
    ) -> Result<Rows> {
        let mut rows = self.relation(&select.from, around)?;
        let input = rows.clone();
        if let Some(filter) = &select.filter {
            self.filter(&mut rows, self.condition(filter, &around.over(&input, "WHERE"))?)?;
        }
        let (aggregates, windows) = (Deferred::default(), Deferred::default());
        let env = Env {
            aggregates: Some(&aggregates),
            windows: Some(&windows),
            named_windows: &select.windows,
            ..around.over(&input, "SELECT")
        };

        let mut outputs = self.outputs(&select.items, &env)?;
        let groups = match &select.group_by {
            Some(clause) => {
                let (aggregates, windows) =
                    (aggregates.take().into_iter().map(|call| call.0), windows.take().into_iter().map(|call| call.0));
                let generated = outputs.generators.iter().flat_map(Generator::columns);
                let computed =
                    aggregates.chain(windows).chain(generated).chain([Column::from_name(UNGROUPED)]).collect_vec();
                self.groups(
                    clause,
                    &outputs.fields,
                    &computed,
                    &Env { last_aliases: &outputs.fields, ..around.over(&input, "GROUP BY") },
                )?
            }
            None => Groups::default(),
        };
        let env = Env { groups: Some(&groups), ..env };
        if select.group_by.is_some()
            || outputs.fields.iter().flat_map(|f| columns_in(&f.value.expr)).any(|c| c.name == UNGROUPED)
        {
            let ungrouped = std::mem::replace(&mut outputs, self.outputs(&select.items, &env)?);
            for (field, ungrouped) in outputs.fields.iter_mut().zip(ungrouped.fields) {
                field.value = groups.column_for(&ungrouped.value).unwrap_or(field.value.clone());
            }
        }

        let is_key =
            |name: &str| input.visible().any(|field| field.name == name && groups.column_for(&field.value).is_some());
        let not_keys = outputs.fields.iter().filter(|field| !is_key(&field.name)).cloned().collect_vec();
        let env = Env { last_aliases: &outputs.fields, ..env };
        let condition = |expr: &Option<ast::Expr>, env: Env| {
            expr.as_ref().map(|expr| Ok((self.condition(expr, &env)?, expr.at))).transpose()
        };
        let having: Result<_> =
            condition(&select.having, Env { clause: "HAVING", first_aliases: &not_keys, windows: None, ..env });
        let (having, qualify) = (having?, condition(&select.qualify, Env { clause: "QUALIFY", ..env })?);
        let mut order = query.map_or(Ok(Vec::new()), |query| {
            self.order(query, &outputs.fields, &Env { first_aliases: &outputs.fields, ..env })
        })?;
        let order_at = query.and_then(|query| query.order_by.first()).map_or(0, |item| item.value.at);

        let (aggregates, windows) = (aggregates.take(), windows.take());
        let is_grouped = select.group_by.is_some() || !aggregates.is_empty() || having.is_some();
        if is_grouped {
            let written =
                outputs.fields.iter().zip(&outputs.offsets).map(|(field, at)| (field.value.expr.clone(), *at));
            let others =
                order.iter().map(|key| (key.value.expr.clone(), order_at)).chain(having.clone()).chain(qualify.clone());
            let generated = outputs.generators.iter().map(|generator| generator.items.expr.clone());
            let later = generated
                .chain(windows.iter().map(|(_, call)| call.clone().into()))
                .map(|expr| (expr, outputs.offsets[0]));
            written
                .chain(others)
                .chain(later)
                .try_for_each(|(expr, at)| self.check_grouped(&expr, &input, &groups, at))?;

            let counts = aggregates
                .iter()
                .filter(|(_, call)| call.func.name() == "count")
                .map(|(name, _)| name.clone())
                .collect_vec();
            self.aggregate(&mut rows, &groups, aggregates)?;
            if groups.is_one() {
                let is_last =
                    having.is_none() && qualify.is_none() && windows.is_empty() && outputs.generators.is_empty();
                if is_scalar
                    && is_last
                    && (!rows.correlated.is_empty()
                        || outputs.fields.iter().all(|field| rows.has_all(&field.value.expr)))
                {
                    outputs
                        .fields
                        .iter_mut()
                        .try_for_each(|field| self.count_missing_as_zero(&mut field.value.expr, &counts))?;
                    return Ok(Rows { fields: outputs.fields, is_one_per_key: true, ..rows });
                }
                self.add_missing_groups(&mut rows, &counts)?;
            }
        }
        having.map_or(Ok(()), |(condition, _)| self.filter(&mut rows, condition))?;
        // In Spark a window sees the rows that generators make, unless they are made from it or from groups.
        let (late, early): (Vec<_>, Vec<_>) = outputs.generators.into_iter().partition(|generator| {
            let read = columns_in(&generator.items.expr);
            is_grouped || windows.iter().any(|(name, _)| read.contains(name))
        });
        rows = early.into_iter().try_fold(rows, |rows, generator| self.generate(rows, generator))?;
        self.windows(&mut rows, windows)?;
        qualify.map_or(Ok(()), |(condition, _)| self.filter(&mut rows, condition))?;
        rows = late.into_iter().try_fold(rows, |rows, generator| self.generate(rows, generator))?;

        let written = outputs.fields.iter().map(|field| field.value.expr.clone()).collect_vec();
        self.compute(&mut rows, outputs.fields.iter_mut().map(|field| &mut field.value.expr))?;
        rows.fields = outputs.fields;
        reuse_outputs(&mut order, written, &rows.fields)?;
        if select.is_distinct {
            self.distinct(&mut rows, outputs.offsets[0])?;
            if !order.iter().all(|key| rows.has_all(&key.value.expr)) {
                return self.invalid("With SELECT DISTINCT, ORDER BY can use only what is selected", order_at);
            }
        }
        self.settle(if order.is_empty() { rows } else { Rows { order, ..rows } })
    }

    fn outputs(&self, items: &[ast::Expr], env: &Env) -> Result<Outputs> {
        let (mut outputs, mut aliases) = (Outputs::default(), Vec::new());
        for item in items {
            let ((value, names), env) = (item.unaliased(), &Env { last_aliases: &aliases, ..*env });
            let fields = if outputs.fields.is_empty() && is_old_row(item, env) {
                env.fields.iter().map(|field| field.clone().released().named(&field.label)).collect()
            } else if let ExprKind::Star { qualifier, except } = &item.kind {
                self.star(qualifier, except, item.at, env)?
                    .into_iter()
                    .map(|field| field.clone().named(&field.label))
                    .collect()
            } else if let Some(generator) = self.generator(value, names, false, env)? {
                outputs.generators.push(generator);
                outputs.generators[outputs.generators.len() - 1].fields.clone()
            } else if names.len() > 1 {
                return self.invalid("Only a function that makes rows can be given several names", item.at);
            } else {
                let named = if let ExprKind::Cast { value, .. } = &item.kind { value } else { item };
                let label =
                    named.own_name().map_or_else(|| format!("_c{}", outputs.fields.len()), |name| name.written.clone());
                let value = self.expression(value, env)?;
                let declared =
                    env.fields.iter().find(|field| field.value == value).and_then(|field| field.declared.clone());
                vec![Field {
                    declared: match &item.unaliased().0.kind {
                        ExprKind::Cast { to, .. } => (*to == HiveType::Json).then_some(HiveType::Json),
                        _ => declared,
                    },
                    ..Field::new(&label, value)
                }]
            };
            aliases.extend(fields.iter().filter(|_| !names.is_empty()).cloned());
            outputs.offsets.extend(fields.iter().map(|_| item.at));
            outputs.fields.extend(fields);
        }
        Ok(outputs)
    }

    fn check_grouped(&self, expr: &Expr, input: &Rows, groups: &Groups, at: usize) -> Result<()> {
        let read = self.reads(expr);
        let is_loose = |field: &&Field| field.value.expr.try_as_col().is_some_and(|column| read.contains(column));
        match input.fields.iter().filter(is_loose).find(|field| groups.column_for(&field.value).is_none()) {
            Some(field) => {
                self.invalid(format!("Column '{}' must be in GROUP BY or inside an aggregate", field.label), at)
            }
            None => Ok(()),
        }
    }
}

/// Whether the first item is the `*` by which UPDATE copies a row, with the columns that it may not read.
fn is_old_row(item: &ast::Expr, env: &Env) -> bool {
    matches!(item.kind, ExprKind::Star { .. }) && env.fields.iter().any(Field::is_carried)
}

/// A sort key reads the select list's columns where it can: DISTINCT keeps no others, and a random one is drawn once.
fn reuse_outputs(order: &mut [SortKey], written: Vec<Expr>, fields: &[Field]) -> Result<()> {
    let columns: HashMap<_, _> = written.into_iter().zip(fields).collect();
    for key in order {
        if let Some(field) = columns.get(&key.value.expr) {
            key.value = field.value.clone();
            continue;
        }
        let reused = std::mem::take(&mut key.value.expr).transform_down(|expr| match columns.get(&expr) {
            Some(field) if !matches!(expr, Expr::Literal(..)) => Ok(Transformed::yes(field.value.expr.clone())),
            _ => Ok(Transformed::no(expr)),
        });
        key.value.expr = reused?.data;
    }
    Ok(())
}
