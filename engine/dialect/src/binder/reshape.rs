//! Steps that turn values into rows or columns: generators, PIVOT and UNPIVOT.

use arrow::datatypes::DataType;
use datafusion::common::{Column, NullHandling, UnnestOptions};
use datafusion::logical_expr::{Expr, LogicalPlan, Unnest};
use itertools::Itertools;
use skep_functions::types::{self, STRING};
use skep_functions::{Kind, Typed, field_at, record};

use super::Binder;
use super::names::{Deferred, Env};
use super::rows::{Field, Rows, columns_in};
use crate::Result;
use crate::ast::{self, ExprKind};

pub struct Generator {
    /// An array with a struct for each row to make.
    pub items: Typed,
    /// The columns that will hold the structs' fields.
    pub fields: Vec<Field>,
    /// Whether an input with no items gives a row of NULLs.
    pub is_outer: bool,
}

impl Generator {
    pub fn columns(&self) -> impl Iterator<Item = Column> {
        self.fields.iter().flat_map(|field| columns_in(&field.value.expr))
    }
}

impl Binder<'_> {
    /// `None` if the expression is not a call of a generator.
    pub(super) fn generator(
        &self,
        expr: &ast::Expr,
        names: &[ast::Ident],
        is_outer: bool,
        env: &Env,
    ) -> Result<Option<Generator>> {
        let ExprKind::Call(call) = &expr.kind else { return Ok(None) };
        let function = self.function(&call.name, expr.at)?;
        if function.kind != Kind::Generator || call.over.is_some() {
            return Ok(None);
        }
        let items = self.locate(expr.at, self.invoke(function, call, expr.at, env))?;
        let mut generator = self.generator_of(items, is_outer || call.name.ends_with("_outer"));
        self.rename(&mut generator.fields, names, expr.at).map(|()| Some(generator))
    }

    fn generator_of(&self, items: Typed, is_outer: bool) -> Generator {
        let fields = match types::children(&items.data_type)[..] {
            [DataType::Struct(fields)] => {
                fields.iter().map(|f| Field::new(f.name(), self.placeholder(f.name(), f.data_type()))).collect()
            }
            _ => Vec::new(),
        };
        Generator { items, fields, is_outer }
    }

    pub(super) fn generate(&self, rows: Rows, mut generator: Generator) -> Result<Rows> {
        // A later sort would not keep each row's items in order.
        let mut rows = Rows { order: Vec::new(), ..rows.sorted()? };
        let column = self.column("items");
        self.supply(&mut rows, &mut [&mut generator.items.expr], None)?;
        rows.add_columns([(column.clone(), generator.items.expr.clone())])?;
        let handling = if generator.is_outer { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
        let options = UnnestOptions::new().with_null_handling(handling);
        rows.stack(|input| Unnest::try_new(input, vec![column.clone()], options).map(LogicalPlan::Unnest))?;

        let item = Typed::column(column, types::children(&generator.items.data_type)[0].clone());
        let fields =
            generator.columns().enumerate().map(|(index, column)| Ok((column, field_at(item.clone(), index)?.expr)));
        rows.add_columns(fields.collect::<Result<Vec<_>>>()?).map(|()| rows)
    }

    pub(super) fn lateral_view(
        &self,
        mut rows: Rows,
        call: &ast::Expr,
        is_outer: bool,
        alias: &ast::Alias,
        around: &Env,
    ) -> Result<Rows> {
        let Some(generator) = self.generator(call, &alias.columns, is_outer, &around.over(&rows, "LATERAL VIEW"))?
        else {
            return self
                .invalid("Only range, or a function that makes rows such as explode, can stand for a table", call.at);
        };
        let qualified = |field: &Field| Field { qualifier: Vec::from_iter(alias.table.clone()), ..field.clone() };
        rows.fields.extend(generator.fields.iter().map(qualified));
        self.generate(rows, generator)
    }

    /// Groups by the columns that the clause does not read, and computes each aggregate for each value.
    pub(super) fn pivot(&self, mut rows: Rows, pivot: &ast::Pivot, around: &Env) -> Result<Rows> {
        let (aggregates, mut added) = (Deferred::default(), Vec::new());
        let env = around.over(&rows, "PIVOT");
        let column = self.expression(&pivot.column, &env)?;
        for written in &pivot.values {
            let (value, names) = written.unaliased();
            let value = self.expression(value, &Env { clause: "PIVOT", ..Env::default() })?;
            let text = self.context.cast(value.clone(), &STRING)?.constant()?;
            let Some(text) = text.map(|text| text.try_as_str().flatten().unwrap_or("null").to_owned()) else {
                return self.invalid("The values of PIVOT must be constants", written.at);
            };
            let heading = names.first().map_or(text, |name| name.written.clone());
            let only = self.apply("<=>", [column.clone(), self.context.cast(value, &column.data_type)?])?.expr;
            let (present, (name, mut count)) = self.aggregate_of("count", Typed::literal(1_i64))?;
            count.params.filter = Some(Box::new(only.clone()));
            aggregates.borrow_mut().push((name, count));

            for (place, item) in pivot.aggregates.iter().enumerate() {
                let value = self
                    .expression(item.unaliased().0, &Env { aggregates: Some(&aggregates), only: Some(&only), ..env })?;
                if columns_in(&value.expr).iter().any(|column| rows.has(column)) {
                    return self.invalid("PIVOT can read a column only inside an aggregate", item.at);
                }
                let suffix = item.unaliased().1.first().map_or(format!("c{place}"), |name| name.written.clone());
                let label = if pivot.aggregates.len() == 1 { heading.clone() } else { format!("{heading}_{suffix}") };
                added.push((Field::new(&label, value), present.clone()));
            }
        }
        // When all aggregates are numbers, Spark gives NULL for a value that no row has, even as a count.
        let are_numbers = added.iter().all(|(field, _)| field.value.data_type.is_numeric());
        for (field, present) in added.iter_mut().filter(|_| are_numbers) {
            field.value =
                self.apply("case", [self.apply(">", [present.clone(), Typed::literal(0)])?, field.value.clone()])?;
        }
        let calls = aggregates.take();
        let read = calls.iter().flat_map(|(_, call)| columns_in(&Expr::AggregateFunction(call.clone()))).collect_vec();
        rows.fields.retain(|field| {
            !field.is_hidden && columns_in(&field.value.expr).iter().all(|column| !read.contains(column))
        });
        rows.fields.iter().try_for_each(|field| field.check_readable(None))?;
        let keys = rows.values().into_iter().map(|value| self.key(value, pivot.column.at)).try_collect()?;
        self.aggregate(&mut rows, &self.plain_groups(keys), calls)?;
        rows.fields.extend(added.into_iter().map(|(field, _)| field));
        self.settle(rows)
    }

    pub(super) fn unpivot(&self, mut rows: Rows, unpivot: &ast::Unpivot, around: &Env) -> Result<Rows> {
        let (mut records, mut read) = (Vec::new(), Vec::new());
        for (columns, name) in &unpivot.groups {
            if columns.len() != unpivot.value_columns.len() {
                return self.invalid(
                    format!("UNPIVOT needs {} columns in each group", unpivot.value_columns.len()),
                    columns[0].at,
                );
            }
            let values = self.expressions(columns, &around.over(&rows, "UNPIVOT"))?;
            let name = name
                .clone()
                .unwrap_or_else(|| columns.iter().filter_map(ast::Expr::own_name).map(|name| &name.written).join("_"));
            let labels = [&unpivot.name_column].into_iter().chain(&unpivot.value_columns).map(|label| &label.written);
            records.push(record(labels.zip([Typed::literal(name)].into_iter().chain(values.clone()))));
            read.extend(values);
        }
        let generator = self.generator_of(self.apply("array", records)?, false);
        let is_present =
            generator.fields[1..].iter().map(|field| field.value.expr.clone().is_not_null()).reduce(Expr::or);
        rows.fields.retain(|field| !read.contains(&field.value));
        rows.fields.extend(generator.fields.clone());
        let mut rows = self.generate(rows, generator)?;
        is_present
            .filter(|_| !unpivot.keeps_nulls)
            .map_or(Ok(()), |condition| self.filter(&mut rows, condition))
            .map(|()| rows)
    }
}
