//! Arguments that are compiled before they are used.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use arrow::datatypes::DataType;
use datafusion::common::Result;

use super::Input;
use crate::kernel::Operand;
use crate::types;

/// A string argument that is costly to read: a regular expression, a date pattern, a path.
pub trait Pattern: Sized + 'static {
    fn compile(text: &str) -> Result<Self>;
}

impl<'a, T: Pattern> Input<'a> for Rc<T> {
    const TYPE: Option<DataType> = Some(types::STRING);

    fn reader(operand: &'a Operand) -> impl FnMut(usize) -> Result<Option<Self>> {
        let (mut texts, mut last) = (<&str>::reader(operand), None::<(&str, Self)>);
        move |row| {
            let Some(text) = texts(row)? else { return Ok(None) };
            if last.as_ref().is_none_or(|(known, _)| *known != text) {
                last = Some((text, compiled(text)?));
            }
            Ok(last.as_ref().map(|(_, pattern)| Rc::clone(pattern)))
        }
    }
}

/// Each thread compiles a pattern once, and so has a regular expression's scratch space to itself.
fn compiled<T: Pattern>(text: &str) -> Result<Rc<T>> {
    const CAPACITY: usize = 256;
    type Patterns = HashMap<(TypeId, String), Rc<dyn Any>>;
    thread_local!(static PATTERNS: RefCell<Patterns> = RefCell::default());

    let key = (TypeId::of::<T>(), text.to_owned());
    if let Some(known) = PATTERNS.with_borrow(|patterns| patterns.get(&key)?.clone().downcast().ok()) {
        return Ok(known);
    }
    let pattern = Rc::new(T::compile(text)?);
    PATTERNS.with_borrow_mut(|patterns| {
        if patterns.len() >= CAPACITY {
            patterns.clear();
        }
        patterns.insert(key, pattern.clone());
    });
    Ok(pattern)
}
