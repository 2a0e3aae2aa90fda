//! The bytes of a text file, from any store.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::io::AsyncReadExt;
use tokio_util::io::StreamReader;

use super::compression::{Codec, Reader};
use crate::source::Reading;
use crate::{Error, Origin, Result};

/// The most that one request asks for.
const WINDOW: u64 = 4 << 20;
/// How far a request goes past the end of a part, for the rest of its last line.
const OVERHANG: u64 = 64 << 10;

/// How files that are not lines of UTF-8 begin. Each is long enough that no row would begin so.
const SIGNATURES: [(&[u8], &str); 7] = [
    (b"SEQ\x06", "a SequenceFile, which is not supported"),
    (b"\x1f\x8b\x08", "compressed with gzip. Its name must end in .gz"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd. Its name must end in .zst"),
    (b"BZh91AY&SY", "compressed with bzip2. Its name must end in .bz2"),
    (b"PK\x03\x04", "a ZIP archive or a spreadsheet. Unpack it, or save it as text"),
    (b"\xff\xfe", "in UTF-16. Save it as UTF-8"),
    (b"\xfe\xff", "in UTF-16. Save it as UTF-8"),
];
const SIGNATURE_LENGTH: u64 = 16;

#[derive(Clone)]
pub struct File {
    pub name: String,
    store: Arc<dyn ObjectStore>,
    meta: ObjectMeta,
    /// The scan that counts the bytes.
    reading: Option<Arc<Reading>>,
    /// The bytes that a load has fetched. `None` for a table's file.
    fetched: Option<Arc<AtomicU64>>,
}

impl File {
    pub fn new(origin: &Origin, meta: &ObjectMeta) -> Self {
        Self {
            name: origin.name_of(meta),
            store: Arc::clone(&origin.store),
            meta: meta.clone(),
            reading: None,
            fetched: None,
        }
    }

    pub fn of_scan(reading: &Arc<Reading>) -> Self {
        Self { reading: Some(Arc::clone(reading)), ..Self::new(&reading.origin, &reading.file) }
    }

    pub fn of_load(origin: &Origin, meta: &ObjectMeta, name: &str) -> Self {
        Self { name: name.into(), fetched: Some(Arc::default()), ..Self::new(origin, meta) }
    }

    pub fn fetched(&self) -> u64 {
        self.fetched.as_ref().map_or(0, |count| count.load(Relaxed))
    }

    pub fn size(&self) -> u64 {
        self.meta.size
    }

    /// Fails if the file is plainly not text.
    pub async fn check(&self) -> Result<()> {
        self.open(0..0).await.map(drop)
    }

    /// The text from `range.start` to the end of the file. Little is fetched past `range.end` unless it is read.
    pub async fn open(&self, range: Range<u64>) -> Result<Reader> {
        let from_start = if range.start == 0 { range.clone() } else { 0..0 };
        let stored = StreamReader::new(self.windows(from_start).map_err(io::Error::other));
        let mut text: Reader = match Codec::of_file(&self.name)? {
            Some(codec) if self.size() > 0 => codec.reader(stored),
            _ => Box::pin(stored),
        };
        let mut head = Vec::new();
        (&mut text).take(SIGNATURE_LENGTH).read_to_end(&mut head).await.map_err(|error| self.failure(error))?;
        self.check_signature(&head).await?;
        Ok(match range.start {
            0 => Box::pin(io::Cursor::new(head).chain(text)),
            _ => Box::pin(StreamReader::new(self.windows(range).map_err(io::Error::other))),
        })
    }

    async fn check_signature(&self, head: &[u8]) -> Result<()> {
        // A row may begin with ORC, but it does not also end the file as ORC's postscript does.
        const ORC_END: &[u8] = b"\x82\xf4\x03\x03ORC";
        let tail = self.size().saturating_sub(ORC_END.len() as u64 + 1)..self.size();
        let (read_as, fix) = match self.fetched {
            Some(_) => ("is loaded as CSV", "Say FORMAT AS"),
            None => ("is in a table of text", "Declare the table STORED AS"),
        };
        let quote = if self.fetched.is_some() { "'" } else { "" };
        let found = if head.starts_with(b"ORC") && self.fetch(tail).await?.starts_with(ORC_END) {
            Some(format!("an ORC file. {fix} {quote}ORC{quote}"))
        } else if head.starts_with(b"PAR1\x15") {
            Some(format!("a Parquet file. {fix} {quote}PARQUET{quote}"))
        } else {
            SIGNATURES.iter().find(|(signature, _)| head.starts_with(signature)).map(|(_, what)| what.to_string())
        };
        found.map_or(Ok(()), |what| Err(Error::Invalid(format!("{} {read_as}, but is {what}", self.name))))
    }

    /// What an error of a reader from [`File::open`] means. One that is not ours comes from a decompressor.
    pub fn failure(&self, error: io::Error) -> Error {
        error.downcast().unwrap_or_else(|cause| {
            Error::Invalid(format!("{} is damaged, or not compressed as its name says: {cause}", self.name))
        })
    }

    fn windows(&self, range: Range<u64>) -> impl Stream<Item = Result<Bytes>> + Send + use<> {
        stream::try_unfold((self.clone(), range.start), move |(file, start)| async move {
            let end = file.size().min(start + WINDOW.min(range.end.saturating_sub(start) + OVERHANG));
            Ok(if start < end { Some((file.fetch(start..end).await?, (file, end))) } else { None })
        })
    }

    async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        let (location, options) = (&self.meta.location, GetOptions::new().with_range(Some(range)));
        let fetched = match self.store.get_opts(location, options).await {
            Ok(reply) if self.differs_from(&reply.meta) => return Err(Error::Vanished(self.name.clone())),
            Ok(reply) => reply.bytes().await,
            Err(error) => Err(error),
        };
        match fetched {
            Ok(bytes) => {
                self.reading.iter().for_each(|reading| reading.count("bytes_scanned", bytes.len()));
                if let Some(count) = &self.fetched {
                    count.fetch_add(bytes.len() as u64, Relaxed);
                }
                Ok(bytes)
            }
            Err(object_store::Error::NotFound { .. }) => Err(Error::Vanished(self.name.clone())),
            // A shorter file in its place has no such range.
            Err(_) if self.store.head(location).await.is_ok_and(|now| self.differs_from(&now)) => {
                Err(Error::Vanished(self.name.clone()))
            }
            Err(error) => Err(Error::Io(io::Error::other(format!("Cannot read {}: {error}", self.name)))),
        }
    }

    /// S3 lists times to the millisecond, but gives one file's to the second.
    fn differs_from(&self, now: &ObjectMeta) -> bool {
        now.size != self.size() || now.last_modified.timestamp() != self.meta.last_modified.timestamp()
    }
}
