//! The end of an ORC file: the stripes' statistics, the footer, the postscript, and a byte with its length.

use arrow::datatypes::{DataType, Fields};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use orc_rust::proto::{self, CalendarKind, ColumnStatistics, PostScript, StripeInformation};
use prost::Message;

use super::MAGIC;
use super::codec::Codec;
use super::schema::Column;
use crate::columnar::load::Selector;
use crate::columnar::{Decoded, footers};

/// Enough for all of the end of most files.
const FIRST_READ: u64 = 16 * 1024;

const TRANSACTIONAL: [&str; 6] = ["operation", "originaltransaction", "bucket", "rowid", "currenttransaction", "row"];

pub struct Footer {
    pub codec: Codec,
    pub fields: Fields,
    /// One for each of `fields`.
    pub columns: Vec<Column>,
    pub stripes: Vec<Stripe>,
    pub rows: u64,
    /// How many rows an entry of a stripe's index stands for, or 0 if there is no index.
    pub group_rows: u64,
    /// By column id.
    pub statistics: Vec<ColumnStatistics>,
    pub is_julian: bool,
    /// Which of its faults ORC's Java writer had been rid of, if it wrote the file.
    pub java_version: Option<u32>,
}

pub struct Stripe {
    pub place: StripeInformation,
    /// By column id. It may be empty.
    pub statistics: Vec<ColumnStatistics>,
}

impl footers::Footer for Footer {
    const FORMAT: &str = "ORC";

    async fn fetch(store: &dyn ObjectStore, file: &ObjectMeta) -> Decoded<Self> {
        let mut tail = store.get_range(&file.location, file.size.saturating_sub(FIRST_READ)..file.size).await?;
        let postscript_size = 1 + usize::from(tail.last().copied().unwrap_or_default());
        let postscript = tail.len().checked_sub(postscript_size).map(|start| tail.split_off(start));
        let postscript = postscript.and_then(|bytes| PostScript::decode(&bytes[..bytes.len() - 1]).ok());
        let Some(postscript) = postscript.filter(|it| it.footer_length.is_some()) else {
            return Err("it does not end as an ORC file does".into());
        };
        // Hive 0.11 put it only at the start.
        if postscript.magic() != MAGIC && store.get_range(&file.location, 0..MAGIC.len() as u64).await? != MAGIC {
            return Err("it does not start as an ORC file does".into());
        }
        if let [major @ (1..), minor] = postscript.version[..] {
            return Err(format!("it is of version {major}.{minor} of the format, and Skep reads 0.11 and 0.12").into());
        }

        let end = file.size - postscript_size as u64;
        let length = postscript.footer_length().saturating_add(postscript.metadata_length());
        let start = end.checked_sub(length).ok_or("its footer is longer than the file")?;
        let mut metadata = match tail.len().checked_sub(length as usize) {
            Some(excess) => tail.slice(excess..),
            None => store.get_range(&file.location, start..end).await?,
        };
        let codec = Codec::of(&postscript)?;
        let footer = codec.decode(metadata.split_off(postscript.metadata_length() as usize))?;
        Self::new(codec, &postscript, footer, codec.decode(metadata)?, start)
    }

    fn columns(&self) -> &Fields {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    /// A stripe is read from its start.
    fn selector(&self) -> Selector {
        let starts = self.stripes.iter().scan(0_u64, |before, Stripe { place, .. }| {
            Some((place.offset(), std::mem::replace(before, before.saturating_add(place.number_of_rows()))))
        });
        let starts: Vec<_> = starts.collect();
        Box::new(move |file, rows| {
            let (offset, first) = starts.iter().rfind(|(_, first)| *first <= rows.start).copied().unwrap_or_default();
            let size = file.object_meta.size;
            (file.with_range(offset as i64, size as i64), rows.start - first)
        })
    }

    fn memory_size(&self) -> usize {
        let all = self.stripes.iter().flat_map(|stripe| &stripe.statistics).chain(&self.statistics);
        all.map(|column| size_of_val(column) + column.encoded_len()).sum::<usize>() + 2 * self.fields.size()
    }
}

impl Footer {
    /// `end` is where the stripes must have ended.
    fn new(
        codec: Codec,
        postscript: &PostScript,
        footer: proto::Footer,
        more: proto::Metadata,
        end: u64,
    ) -> Decoded<Self> {
        let Column { data_type: DataType::Struct(fields), children: columns, .. } = Column::root(&footer.types)? else {
            return Err("its rows are not structs".into());
        };
        if fields.iter().map(|field| field.name()).eq(TRANSACTIONAL) {
            return Err("it belongs to a Hive transactional (ACID) table, which Skep does not support".into());
        }
        // Such a file also holds masked values, which would pass for the real ones.
        if footer.encryption.as_ref().is_some_and(|encryption| !encryption.variants.is_empty()) {
            return Err("it has encrypted columns, which Skep does not support".into());
        }

        let (mut offset, mut rows) = (0, 0_u64);
        for stripe in &footer.stripes {
            let parts = [stripe.index_length(), stripe.data_length(), stripe.footer_length()];
            let stripe_end = parts.into_iter().fold(stripe.offset(), u64::saturating_add);
            if stripe.offset() < offset || stripe_end > end {
                return Err("its stripes overlap, or reach beyond the file".into());
            }
            (offset, rows) = (stripe_end, rows.saturating_add(stripe.number_of_rows()));
        }
        if rows != footer.number_of_rows() {
            return Err("its stripes do not add up to its number of rows".into());
        }

        let is_java = footer.writer() == 0;
        let known = if more.stripe_stats.len() == footer.stripes.len() { more.stripe_stats } else { Vec::new() };
        let known = known.into_iter().map(|stripe| stripe.col_stats).chain(std::iter::repeat(Vec::new()));
        Ok(Self {
            codec,
            fields,
            columns,
            rows,
            group_rows: footer.row_index_stride().into(),
            is_julian: match footer.calendar() {
                CalendarKind::UnknownCalendar => is_java,
                calendar => calendar == CalendarKind::JulianGregorian,
            },
            java_version: is_java.then(|| postscript.writer_version()),
            stripes: footer
                .stripes
                .into_iter()
                .zip(known)
                .map(|(place, statistics)| Stripe { place, statistics })
                .collect(),
            statistics: footer.statistics,
        })
    }
}
