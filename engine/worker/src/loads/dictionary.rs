//! `bitmap_dict`: a column's values as dense numbers, so that a BITMAP can count any of them exactly.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray, StringViewArray};
use itertools::Itertools;
use skep_functions::Bitmap;
use skep_metastore::warehouse::DictionaryKey;
use skep_metastore::{Column, Metastore, Table};
use tokio::sync::Mutex;

use crate::error::Result;

/// In bytes. PostgreSQL cannot index much more.
const MAX_VALUE_SIZE: usize = 2000;
/// What the numbers that a load remembers may take, in bytes, and what one takes beside its value.
const CACHE_SIZE: usize = 64 << 20;
const ENTRY_OVERHEAD: usize = 64;

pub struct Dictionary {
    metastore: Metastore,
    key: DictionaryKey,
    known: Mutex<(HashMap<Vec<u8>, i64>, usize)>,
}

impl Dictionary {
    pub fn new(metastore: Metastore, table: &Table, column: &Column) -> Self {
        let key = DictionaryKey { table: table.id.clone(), column: column.traits.id };
        Self { metastore, key, known: Mutex::default() }
    }

    pub fn check(texts: &StringViewArray, mut reject: impl FnMut(usize, String)) {
        for (row, size) in texts.iter().map(|text| text.map_or(0, str::len)).enumerate() {
            if size > MAX_VALUE_SIZE {
                reject(row, format!("a value of {size} bytes is over the {MAX_VALUE_SIZE} that bitmap_dict takes"));
            }
        }
    }

    /// A set of one number for each value, and an empty one for NULL. New numbers are durable when it returns.
    pub async fn bitmaps(&self, texts: &StringViewArray) -> Result<ArrayRef> {
        let (known, size) = &mut *self.known.lock().await;
        if *size > CACHE_SIZE {
            (*known, *size) = Default::default();
        }
        let mut missing =
            texts.iter().flatten().map(str::as_bytes).filter(|text| !known.contains_key(*text)).unique().collect_vec();
        *size += missing.iter().map(|text| text.len() + ENTRY_OVERHEAD).sum::<usize>();
        if !missing.is_empty() {
            known.extend(self.metastore.snapshot().await?.look_up(&self.key, &missing).await?);
            missing.retain(|text| !known.contains_key(*text));
        }
        if !missing.is_empty() {
            let mut transaction = self.metastore.transaction().await?;
            transaction.table_by_id(&self.key.table).await?.ok_or(skep_metastore::Error::TableDropped)?;
            let numbered = transaction.number(&self.key, &missing).await?;
            transaction.commit().await?;
            known.extend(numbered);
        }
        let set = |text: Option<&str>| Bitmap::from_iter(text.map(|text| known[text.as_bytes()] as u64)).to_bytes();
        Ok(Arc::new(LargeBinaryArray::from_iter_values(texts.iter().map(set))))
    }
}
