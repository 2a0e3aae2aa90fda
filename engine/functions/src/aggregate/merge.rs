//! The aggregate that merges sketches. A group's sketch stays decoded until the group is given out.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, LargeBinaryArray};
use arrow::datatypes::{DataType, Decimal256Type, Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};

use crate::sketch::element;
use crate::types::{BITMAP, HLL};
use crate::{Bitmap, Hll};

/// NULLs are passed over, and a group with nothing else is NULL.
pub fn merging<T: Merge>() -> Arc<AggregateUDF> {
    let signature = Signature::any(1, Volatility::Immutable);
    Arc::new(AggregateUDF::new_from_impl(Merging::<T> { signature, kind: PhantomData }))
}

pub trait Merge: Debug + Clone + Send + Sync + 'static {
    const NAME: &str;
    const TYPE: DataType;

    /// From an input or from a partial result, at a row that is not NULL.
    fn read(array: &ArrayRef, row: usize) -> Result<Self>;
    fn write(all: impl Iterator<Item = Option<Self>>) -> ArrayRef;
    fn merge(&mut self, other: &Self);
    fn memory_size(&self) -> usize;
}

/// Its inputs are sets, or single elements as LARGEINT.
impl Merge for Bitmap {
    const NAME: &str = "bitmap_union";
    const TYPE: DataType = BITMAP;

    fn read(array: &ArrayRef, row: usize) -> Result<Self> {
        match array.as_primitive_opt::<Decimal256Type>() {
            Some(elements) => Ok(Self::from_iter([element(elements.value(row).as_i128())?])),
            None => Self::from_bytes(array.as_binary::<i64>().value(row)),
        }
    }

    fn write(all: impl Iterator<Item = Option<Self>>) -> ArrayRef {
        Arc::new(all.map(|set| Some(set?.to_bytes())).collect::<LargeBinaryArray>())
    }

    fn merge(&mut self, other: &Self) {
        self.union(other);
    }

    fn memory_size(&self) -> usize {
        const BUCKET_SIZE: usize = 256;
        const CONTAINER_SIZE: usize = 48;
        let buckets = self.0.bitmaps().map(|(_, bucket)| {
            BUCKET_SIZE + bucket.statistics().n_containers as usize * CONTAINER_SIZE + bucket.serialized_size()
        });
        buckets.sum()
    }
}

#[derive(Debug, Clone)]
pub struct Intersection(Bitmap);

impl Merge for Intersection {
    const NAME: &str = "bitmap_intersect";
    const TYPE: DataType = BITMAP;

    fn read(array: &ArrayRef, row: usize) -> Result<Self> {
        Bitmap::read(array, row).map(Self)
    }

    fn write(all: impl Iterator<Item = Option<Self>>) -> ArrayRef {
        Bitmap::write(all.map(|set| Some(set?.0)))
    }

    fn merge(&mut self, Self(other): &Self) {
        self.0.0 &= &other.0;
    }

    fn memory_size(&self) -> usize {
        self.0.memory_size()
    }
}

impl Merge for Hll {
    const NAME: &str = "hll_union";
    const TYPE: DataType = HLL;

    fn read(array: &ArrayRef, row: usize) -> Result<Self> {
        Self::from_bytes(array.as_binary_view().value(row))
    }

    fn write(all: impl Iterator<Item = Option<Self>>) -> ArrayRef {
        Arc::new(all.map(|sketch| Some(sketch?.to_bytes())).collect::<BinaryViewArray>())
    }

    fn merge(&mut self, other: &Self) {
        self.union(other);
    }

    fn memory_size(&self) -> usize {
        self.heap_size()
    }
}

#[derive(Debug)]
struct Merging<T> {
    signature: Signature,
    kind: PhantomData<T>,
}

impl<T> PartialEq for Merging<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Merging<T> {}

impl<T: Merge> std::hash::Hash for Merging<T> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        T::NAME.hash(state);
    }
}

impl<T: Merge> AggregateUDFImpl for Merging<T> {
    fn name(&self) -> &str {
        T::NAME
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(T::TYPE)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[merged]", call.name), T::TYPE, true))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Group::<T>::EMPTY))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Groups::<T> { all: Vec::new(), size: 0 }))
    }
}

#[derive(Debug)]
struct Group<T> {
    merged: Option<T>,
    /// Measuring walks the whole sketch, so inputs' sizes are added up, and it is measured only once they double it.
    size: usize,
    measured_size: usize,
}

impl<T: Merge> Group<T> {
    const EMPTY: Self = Self { merged: None, size: 0, measured_size: 0 };

    fn add(&mut self, next: T) {
        self.size += next.memory_size();
        match &mut self.merged {
            Some(merged) => merged.merge(&next),
            None => self.merged = Some(next),
        }
        if self.size > 2 * self.measured_size {
            self.measured_size = self.merged.as_ref().map_or(0, T::memory_size);
            self.size = self.measured_size;
        }
    }
}

impl<T: Merge> Accumulator for Group<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        present(&values[0], None).try_for_each(|row| T::read(&values[0], row).map(|next| self.add(next)))
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&T::write([self.merged.clone()].into_iter()), 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.size
    }
}

struct Groups<T> {
    all: Vec<Group<T>>,
    /// The sum of the groups' sizes.
    size: usize,
}

impl<T: Merge> GroupsAccumulator for Groups<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.all.resize_with(group_count, || Group::EMPTY);
        for row in present(&values[0], filter) {
            let group = &mut self.all[groups[row]];
            let before = group.size;
            group.add(T::read(&values[0], row)?);
            self.size = self.size - before + group.size;
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.update_batch(states, groups, None, group_count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let given = emit_to.take_needed(&mut self.all);
        self.size -= given.iter().map(|group| group.size).sum::<usize>();
        Ok(T::write(given.into_iter().map(|group| group.merged)))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut alone, rows) = (Self { all: Vec::new(), size: 0 }, Vec::from_iter(0..values[0].len()));
        alone.update_batch(values, &rows, filter, rows.len())?;
        alone.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.all.capacity() * size_of::<Group<T>>() + self.size
    }
}

/// The rows that are not NULL and that pass the filter.
fn present(values: &ArrayRef, filter: Option<&BooleanArray>) -> impl Iterator<Item = usize> {
    let passes = move |row| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
    (0..values.len()).filter(move |row| values.is_valid(*row) && passes(*row))
}
