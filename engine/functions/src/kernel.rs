//! Turns a function over Arrow arrays into a DataFusion expression.

use std::any::TypeId;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::ops::Index;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, UInt32Array, new_empty_array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

use crate::Typed;

pub trait Compute: Fn(&Batch) -> Result<ArrayRef> + Send + Sync + 'static {}

impl<F: Fn(&Batch) -> Result<ArrayRef> + Send + Sync + 'static> Compute for F {}

/// A function whose caller has already cast the arguments.
pub struct Kernel {
    identity: Identity,
    /// DataFusion takes two calls for one if their names and arguments are equal, so this sums up the identity.
    unique_name: String,
    signature: Signature,
    compute: Box<dyn Compute>,
}

/// What makes two kernels the same function.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Identity {
    name: &'static str,
    code: TypeId,
    /// All that the closure has captured, unless it follows from the name, the types or the session.
    settings: String,
    returns: DataType,
}

impl Kernel {
    pub fn new<F>(name: &'static str, returns: DataType, compute: F) -> Self
    where
        F: Fn(&Batch) -> Result<ArrayRef> + Send + Sync + 'static,
    {
        Self {
            identity: Identity { name, code: TypeId::of::<F>(), settings: String::new(), returns },
            unique_name: String::new(),
            signature: Signature::variadic_any(Volatility::Immutable),
            compute: Box::new(compute),
        }
    }

    pub fn with_settings(mut self, settings: String) -> Self {
        self.identity.settings = settings;
        self
    }

    /// A volatile call is made for every row, and never ahead of time.
    pub fn with_volatility(mut self, is_volatile: bool) -> Self {
        if is_volatile {
            self.signature.volatility = Volatility::Volatile;
        }
        self
    }

    /// Learns the type to return by running on no rows.
    pub fn with_observed_type(mut self, arguments: &[Typed]) -> Result<Self> {
        let operands = arguments.iter().map(|argument| Operand::column(new_empty_array(&argument.data_type))).collect();
        let nothing = Batch { operands, rows: 0, returns: &self.identity.returns };
        self.identity.returns = (self.compute)(&nothing)?.data_type().clone();
        Ok(self)
    }

    pub fn call(mut self, arguments: impl IntoIterator<Item = Typed>) -> Typed {
        let returns = self.identity.returns.clone();
        let arguments: Vec<_> = arguments.into_iter().map(|argument| argument.expr).collect();
        let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.identity);
        self.unique_name = format!("{}@{:012x}", self.identity.name, digest >> 16);
        if arguments.is_empty() {
            self.signature = Signature::nullary(self.signature.volatility);
        }
        Typed::new(ScalarUDF::new_from_impl(self).call(arguments), returns)
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.unique_name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.identity.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let operands = call.args.into_iter().map(|argument| match argument {
            ColumnarValue::Array(array) => Ok(Operand::column(array)),
            ColumnarValue::Scalar(value) => Ok(Operand { row_mask: 0, ..Operand::column(value.to_array()?) }),
        });
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let is_constant = self.signature.volatility == Volatility::Immutable
            && call.number_rows > 0
            && operands.iter().all(Operand::is_constant);
        let rows = if is_constant { 1 } else { call.number_rows };
        let result = (self.compute)(&Batch { operands, rows, returns: &self.identity.returns })?;
        Ok(if is_constant { ScalarValue::try_from_array(&result, 0)?.into() } else { result.into() })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.identity.fmt(f)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.unique_name.hash(state);
    }
}

/// A kernel's arguments for some rows.
pub struct Batch<'a> {
    pub operands: Vec<Operand>,
    pub rows: usize,
    pub returns: &'a DataType,
}

/// A column, or a constant in an array of one.
#[derive(Clone)]
pub struct Operand {
    pub array: ArrayRef,
    nulls: Option<NullBuffer>,
    row_mask: usize,
    /// Where its items begin in a [`Pool`](crate::pool::Pool).
    pub pool_offset: u32,
}

impl Operand {
    pub fn column(array: ArrayRef) -> Self {
        Self { nulls: array.logical_nulls(), array, row_mask: usize::MAX, pool_offset: 0 }
    }

    pub fn is_constant(&self) -> bool {
        self.row_mask == 0
    }

    /// Where the row's value is in `array`.
    pub fn position(&self, row: usize) -> usize {
        row & self.row_mask
    }

    /// The same, unless the value is NULL.
    pub fn valid(&self, row: usize) -> Option<usize> {
        Some(self.position(row)).filter(|position| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*position)))
    }
}

impl Index<usize> for Batch<'_> {
    type Output = Operand;

    fn index(&self, index: usize) -> &Operand {
        &self.operands[index]
    }
}

impl Batch<'_> {
    /// An operand with a value for each row.
    pub fn column(&self, index: usize) -> Result<ArrayRef> {
        let operand = &self[index];
        if !operand.is_constant() || self.rows == 1 {
            return Ok(operand.array.clone());
        }
        Ok(take(&operand.array, &UInt32Array::from(vec![0; self.rows]), None)?)
    }

    pub fn columns(&self) -> Result<Vec<ArrayRef>> {
        (0..self.operands.len()).map(|index| self.column(index)).collect()
    }

    /// Combines two numbers in a tight loop, for arithmetic. `combine` also sees what lies under a NULL.
    pub fn binary<T: ArrowPrimitiveType, R: ArrowPrimitiveType>(
        &self,
        combine: impl Fn(T::Native, T::Native) -> Option<R::Native>,
    ) -> ArrayRef {
        let (left, right) = (self[0].array.as_primitive::<T>().values(), self[1].array.as_primitive::<T>().values());
        let (left_mask, right_mask, mut failed) = (self[0].row_mask, self[1].row_mask, Vec::new());
        let values = (0..self.rows).map(|row| {
            combine(left[row & left_mask], right[row & right_mask]).unwrap_or_else(|| {
                failed.push(row);
                R::Native::default()
            })
        });
        let values: Vec<_> = values.collect();
        let mut nulls = NullBuffer::union(self.nulls(0).as_ref(), self.nulls(1).as_ref());
        if !failed.is_empty() {
            let mut valid = vec![true; self.rows];
            failed.into_iter().for_each(|row| valid[row] = false);
            nulls = NullBuffer::union(nulls.as_ref(), Some(&valid.into()));
        }
        std::sync::Arc::new(PrimitiveArray::<R>::new(values.into(), nulls).with_data_type(self.returns.clone()))
    }

    fn nulls(&self, index: usize) -> Option<NullBuffer> {
        match &self[index] {
            constant if constant.is_constant() => constant.valid(0).is_none().then(|| NullBuffer::new_null(self.rows)),
            column => column.nulls.clone(),
        }
    }
}

/// The most bytes or items that a function makes for one value.
const MAX_VALUE_SIZE: usize = 1 << 27;

/// For functions that could make a huge value from small arguments. Call it before making the value.
pub fn check_size(size: usize) -> Result<usize> {
    if size > MAX_VALUE_SIZE {
        return exec_err!("A value of {size} bytes or items is over the limit of {MAX_VALUE_SIZE}");
    }
    Ok(size)
}
