//! `LIKE '%this%that%'`. A page's strings lie end to end, so one search passes over many that lack the first word.

use std::ops::Range;

use arrow::array::{Array, ByteView, MAX_INLINE_VIEW_LEN, StringViewArray};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, LikeExpr, Literal};
use memchr::memmem::Finder;

use crate::Rows;

/// How far beyond a string a search goes on. It is wasted where the next string lies elsewhere.
const LOOK_AHEAD: usize = 1024;

#[derive(Debug)]
pub struct Wildcards {
    /// At least one.
    words: Vec<Finder<'static>>,
    is_negated: bool,
}

impl Wildcards {
    pub fn of(condition: &PhysicalExprRef) -> Option<Self> {
        let like = condition.downcast_ref::<LikeExpr>()?;
        let pattern = like.pattern().downcast_ref::<Literal>()?.value().try_as_str()??;
        let words = pattern.strip_prefix('%')?.strip_suffix('%')?.split('%').filter(|word| !word.is_empty());
        let words: Vec<_> = words.map(|word| Finder::new(word).into_owned()).collect();
        let is_plain = like.expr().is::<Column>() && !like.case_insensitive() && !pattern.contains(['_', '\\']);
        (is_plain && !words.is_empty()).then(|| Self { words, is_negated: like.negated() })
    }

    pub fn retain(&self, rows: &mut Rows, strings: &StringViewArray) {
        let (first, views) = (&self.words[0], strings.views());
        // A buffer, and a stretch of it in which the first word is not whole.
        let mut clear: (u32, Range<usize>) = (0, 0..0);
        rows.retain_valid(strings.nulls());
        rows.retain_rows(|row| {
            let ByteView { length, buffer_index, offset, .. } = views[row].into();
            if length > MAX_INLINE_VIEW_LEN {
                let (start, end) = (offset as usize, offset as usize + length as usize);
                if clear.0 != buffer_index || start < clear.1.start || clear.1.end < end {
                    let buffer = &strings.data_buffers()[buffer_index as usize];
                    let searched = &buffer[start..buffer.len().min(end + LOOK_AHEAD)];
                    let until = first.find(searched).map_or(searched.len(), |place| place + first.needle().len() - 1);
                    clear = (buffer_index, start..start + until);
                }
                if end <= clear.1.end {
                    return self.is_negated;
                }
            }
            self.matches(strings.value(row).as_bytes()) != self.is_negated
        });
    }

    fn matches(&self, text: &[u8]) -> bool {
        self.words.iter().try_fold(text, |rest, word| Some(&rest[word.find(rest)? + word.needle().len()..])).is_some()
    }
}
