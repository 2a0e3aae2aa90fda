//! `skep admin check`: reads every byte of every table.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, stream};
use skep_metastore::Table;
use skep_metastore::warehouse::{Purpose, Remains};
use skep_store::Verdict;

use crate::cache::Caching;
use crate::key::Keys;
use crate::segment::{Reader, Segment};
use crate::{Error, Result, Warehouse, WarehouseTable};

/// The one part of a segment that no query reads, and so no checksum covers.
const MAGIC: &[u8] = b"PAR1";
const FILES_AT_ONCE: usize = 4;

/// What was found in one table.
#[derive(Debug, Default)]
pub struct Finding {
    pub segments: usize,
    pub bytes: u64,
    pub damage: Vec<Error>,
    /// Files in its folder that the catalog does not know.
    pub strays: Vec<String>,
}

impl Warehouse {
    /// It may run beside writers. `None` if the table has been dropped.
    pub async fn check(self: &Arc<Self>, table: &Table) -> Result<Option<Finding>> {
        let table = match self.reopen(&table.id).await {
            Ok(table) => table,
            Err(Error::Catalog(skep_metastore::Error::TableDropped)) => return Ok(None),
            Err(error @ Error::Corrupt { .. }) => {
                return Ok(Some(Finding { damage: vec![error], ..Finding::default() }));
            }
            Err(error) => return Err(error),
        };
        let reader = table.reader(Default::default())?;
        let segments: Vec<_> = table.state.partitions.all().flat_map(|partition| partition.segments.clone()).collect();
        let checks = segments.iter().map(|segment| verify(&reader, Arc::clone(segment)));
        Ok(Some(Finding {
            segments: segments.len(),
            bytes: segments.iter().map(|segment| segment.size()).sum(),
            damage: stream::iter(checks)
                .buffered(FILES_AT_ONCE)
                .filter_map(async |outcome| outcome.err())
                .collect()
                .await,
            strays: self.strays(&table).await?,
        }))
    }

    async fn strays(self: &Arc<Self>, table: &WarehouseTable) -> Result<Vec<String>> {
        let (id, location) = (&table.table().id, &table.shape().tablets.location);
        // Listed first, since the catalog knows a file from before it is made until it is gone.
        let files =
            self.stores
                .list(&self.stores.unchecked(location)?, |name| {
                    if name.starts_with('.') { Verdict::Skip } else { Verdict::Take }
                })
                .await?;
        let mut snapshot = self.metastore.snapshot().await?;
        let Some(current) = snapshot.table_by_id(id).await? else { return Ok(Vec::new()) };
        let current = self.open(&mut snapshot, current).await?;
        let segments = current.state.partitions.all().flat_map(|partition| &partition.segments);
        let mut known: HashSet<_> = segments.map(|segment| location.join(&segment.record.file)).collect();
        for lease in snapshot.leases().await? {
            known.extend(if let Purpose::Write { folder, .. } = lease.purpose { Some(folder) } else { None });
        }
        for garbage in snapshot.garbage().await?.iter().filter(|garbage| garbage.table == *id) {
            match snapshot.remains(&garbage.id).await? {
                Some(Remains::Files { folder, names }) => known.extend(names.iter().map(|name| folder.join(name))),
                Some(Remains::Folder(folder)) => drop(known.insert(folder)),
                None => {}
            }
        }
        drop(snapshot);
        let mut strays = Vec::new();
        for file in files
            .iter()
            .filter(|file| !known.contains(&file.location(location)) && !known.contains(&location.join(&file.folder)))
        {
            let place = self.stores.unchecked(&file.location(location))?;
            strays.extend(place.file().await?.map(|_| place.to_string()));
        }
        Ok(strays)
    }
}

async fn verify(reader: &Arc<Reader>, segment: Arc<Segment>) -> Result<()> {
    let file = reader.open(Arc::clone(&segment), 0, Caching::Bypass).await?;
    let (shape, place) = (file.shape(), file.place());
    if place.file().await?.is_none_or(|found| found.size != segment.size()) {
        return Err(file.corrupt(format!("it should have {} bytes", segment.size())));
    }
    if place.read(std::slice::from_ref(&(0..MAGIC.len() as u64))).await? != [MAGIC] {
        return Err(file.corrupt("it does not begin as a Parquet file does"));
    }
    for bloom in &file.index().blooms {
        file.bloom(bloom).await?;
    }
    let (mut previous, mut rows) = (None::<Vec<u8>>, 0);
    for (number, block) in file.index().blocks.iter().enumerate() {
        file.verify_dropped_columns(number).await?;
        let keys = Keys::of(&file.pages(number, &shape.all()).await?, &shape.order, block.rows as usize)?;
        let all = previous.as_deref().into_iter().chain(keys.iter());
        if !all.is_sorted_by(|a, b| a < b || (a == b && !shape.model().merges_on_read())) {
            return Err(file.corrupt(format!("the rows of block {number} are out of order")));
        }
        (previous, rows) = (keys.iter().last().map(<[_]>::to_vec), rows + block.rows);
    }
    if rows != segment.record.rows || segment.deleted.max().is_some_and(|last| last >= rows) {
        return Err(file.corrupt(format!("it has {rows} rows, which is not what the catalog says")));
    }
    Ok(())
}
