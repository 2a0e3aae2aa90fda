//! Turns a function over Arrow arrays into a DataFusion expression.

mod batch;

use std::any::TypeId;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, exec_err, internal_datafusion_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

pub use self::batch::{Batch, Operand};
use crate::Typed;
use crate::lambda::Lambda;
use crate::recipe::{Lineage, Origin, Recipe};

type Compute = dyn Fn(&Batch, Option<&Lambda>) -> Result<ArrayRef> + Send + Sync;

/// A function whose caller has already cast the arguments.
#[derive(Clone)]
pub struct Kernel {
    identity: Identity,
    volatility: Volatility,
    compute: Arc<Compute>,
    lambda: Option<Arc<Lambda>>,
}

/// What makes two kernels the same function, if their lambdas are the same too.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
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
        Self::from_code(name, TypeId::of::<F>(), returns, Arc::new(move |batch, _| compute(batch)))
    }

    /// One that runs the lambda which [`Self::with_lambda`] gives it.
    pub fn running<F>(name: &'static str, returns: DataType, compute: F) -> Self
    where
        F: Fn(&Batch, &Lambda) -> Result<ArrayRef> + Send + Sync + 'static,
    {
        let missing = move || internal_datafusion_err!("{name} has no lambda");
        let compute: Arc<Compute> = Arc::new(move |batch, lambda| compute(batch, lambda.ok_or_else(missing)?));
        Self::from_code(name, TypeId::of::<F>(), returns, compute)
    }

    fn from_code(name: &'static str, code: TypeId, returns: DataType, compute: Arc<Compute>) -> Self {
        let identity = Identity { name, code, settings: String::new(), returns };
        Self { identity, volatility: Volatility::Immutable, compute, lambda: None }
    }

    pub fn with_lambda(self, lambda: Arc<Lambda>) -> Self {
        let is_volatile = lambda.body.is_volatile();
        Self { lambda: Some(lambda), ..self.with_volatility(is_volatile) }
    }

    pub fn with_settings(mut self, settings: String) -> Self {
        self.identity.settings = settings;
        self
    }

    /// A volatile call is made for every row, and never ahead of time.
    pub fn with_volatility(mut self, is_volatile: bool) -> Self {
        if is_volatile {
            self.volatility = Volatility::Volatile;
        }
        self
    }

    /// Learns the type to return by running on no rows.
    pub fn with_observed_type(mut self, arguments: &[Typed]) -> Result<Self> {
        let operands = arguments.iter().map(|argument| Operand::column(new_empty_array(&argument.data_type))).collect();
        let nothing = Batch { operands, rows: 0, returns: &self.identity.returns };
        self.identity.returns = (self.compute)(&nothing, None)?.data_type().clone();
        Ok(self)
    }

    pub fn name(&self) -> &'static str {
        self.identity.name
    }

    /// Sums up all but the lambda. It is the same in every process of one binary.
    pub fn digest(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.identity)
    }

    fn lambda_digest(&self) -> u64 {
        self.lambda.as_ref().map_or(0, |lambda| lambda.digest)
    }

    pub fn call(self, origin: Origin, arguments: impl IntoIterator<Item = Typed>) -> Typed {
        let returns = self.identity.returns.clone();
        let arguments: Vec<_> = arguments.into_iter().map(|argument| argument.expr).collect();
        let call = ScalarFunction::new_udf(self.finish(origin, Lineage::default(), !arguments.is_empty()), arguments);
        Typed::new(Expr::ScalarFunction(call), returns)
    }

    pub fn finish(self, origin: Origin, lineage: Lineage, has_arguments: bool) -> Arc<ScalarUDF> {
        let unique_name = format!("{}@{:012x}", self.name(), (self.digest() ^ self.lambda_digest()) >> 16);
        let signature =
            if has_arguments { Signature::variadic_any(self.volatility) } else { Signature::nullary(self.volatility) };
        let finished = Finished { kernel: self, origin, lineage, copies: AtomicU64::new(0), unique_name, signature };
        Arc::new(ScalarUDF::new_from_impl(finished))
    }
}

/// A kernel as DataFusion holds it.
pub struct Finished {
    kernel: Kernel,
    pub origin: Origin,
    lineage: Lineage,
    /// How many recipes have been given out, if it is volatile.
    copies: AtomicU64,
    /// DataFusion takes two calls for one if their names and arguments are equal, so this sums up the kernel.
    unique_name: String,
    signature: Signature,
}

impl Finished {
    pub fn inside(function: &ScalarUDF) -> Option<&Self> {
        function.inner().downcast_ref()
    }

    pub fn kernel_name(&self) -> &'static str {
        self.kernel.name()
    }

    pub fn recipe(&self) -> Result<Recipe> {
        let Self { kernel, origin, .. } = self;
        let next_copy = || self.lineage.child(self.copies.fetch_add(1, Ordering::Relaxed));
        let lineage = (kernel.volatility == Volatility::Volatile).then(next_copy).transpose()?;
        let (returns, lambda) = (kernel.identity.returns.clone(), kernel.lambda.clone());
        let has_arguments = self.signature != Signature::nullary(kernel.volatility);
        Ok(Recipe { origin: origin.clone(), returns, digest: kernel.digest(), lambda, lineage, has_arguments })
    }
}

impl ScalarUDFImpl for Finished {
    fn name(&self) -> &str {
        &self.unique_name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.kernel.identity.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let operands = call.args.into_iter().map(|argument| match argument {
            ColumnarValue::Array(array) => Ok(Operand::column(array)),
            ColumnarValue::Scalar(value) => value.to_array().map(Operand::constant),
        });
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let is_constant = self.signature.volatility == Volatility::Immutable
            && call.number_rows > 0
            && operands.iter().all(Operand::is_constant);
        let rows = if is_constant { 1 } else { call.number_rows };
        let Kernel { identity, compute, lambda, .. } = &self.kernel;
        let result = compute(&Batch { operands, rows, returns: &identity.returns }, lambda.as_deref())?;
        Ok(if is_constant { ScalarValue::try_from_array(&result, 0)?.into() } else { result.into() })
    }
}

impl fmt::Debug for Finished {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (&self.kernel.identity, self.kernel.lambda_digest()).fmt(f)
    }
}

impl PartialEq for Finished {
    fn eq(&self, other: &Self) -> bool {
        self.kernel.identity == other.kernel.identity && self.kernel.lambda_digest() == other.kernel.lambda_digest()
    }
}

impl Eq for Finished {}

impl Hash for Finished {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.unique_name.hash(state);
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
