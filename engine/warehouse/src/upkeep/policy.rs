//! Which runs of a tablet are merged, and when.

use std::sync::Arc;

use itertools::Itertools;

use crate::segment::{Segment, runs};

/// A run joins the newer ones once they are half its size, so a row is rewritten only a few times in its life.
const RATIO: u64 = 2;
/// Any run counts as at least this large.
const SMALL: u64 = 1 << 20;
/// So many are merged at once, and fewer when writes have paused.
const MANY_RUNS: usize = 4;
const PAUSE_MILLIS: i64 = 2000;
/// A tablet up to this size becomes one run when it has gone unwritten for a second for each MiB.
const FOLDED_SIZE: u64 = 1 << 30;
/// A larger tablet is rewritten when one row in so many is deleted.
const DELETED_SHARE: u64 = 5;

/// The compaction that is due first, with its time. `written` is when the partition last was.
pub fn next(tablet: &[Arc<Segment>], written: i64) -> Option<(i64, &[Arc<Segment>])> {
    let size = |segments: &[Arc<Segment>]| segments.iter().map(|segment| segment.size()).sum::<u64>();
    let all = runs(tablet).collect_vec();
    let (mut newer, mut first) = (0, all.len());
    for (place, run) in all.iter().enumerate().rev() {
        let size = size(run).max(SMALL);
        if size <= RATIO * newer {
            first = place;
        }
        newer += size;
    }
    let tail = &tablet[all[..first].iter().map(|run| run.len()).sum()..];
    let cumulative =
        (!tail.is_empty()).then(|| (if all.len() - first >= MANY_RUNS { 0 } else { written + PAUSE_MILLIS }, tail));

    let (rows, deleted) =
        tablet.iter().fold((0, 0), |sum, one| (sum.0 + u64::from(one.record.rows), sum.1 + one.deleted.len()));
    let base = if deleted > 0 && deleted * DELETED_SHARE >= rows {
        Some(if size(tablet) > SMALL { 0 } else { written + PAUSE_MILLIS })
    } else {
        let quiet = PAUSE_MILLIS + (size(tablet) * 1000 / SMALL) as i64;
        (has_work(tablet) && size(tablet) <= FOLDED_SIZE).then_some(written + quiet)
    };
    base.map(|due| (due, tablet)).into_iter().chain(cumulative).min_by_key(|(due, _)| *due)
}

/// Whether merging them would change anything.
pub fn has_work(segments: &[Arc<Segment>]) -> bool {
    runs(segments).nth(1).is_some() || segments.iter().any(|segment| !segment.deleted.is_empty())
}

#[cfg(test)]
mod tests {
    use skep_metastore::warehouse::{Extent, SegmentRecord};

    use super::*;

    fn tablet(mebibytes: &[u64]) -> Vec<Arc<Segment>> {
        let segment = |(size, version): (&u64, i64)| {
            let footer = Extent { bytes: 0..size << 20, checksum: 0 };
            let record = SegmentRecord {
                file: String::new(),
                bucket: 0,
                versions: (version, version),
                run: 0,
                rows: 10_000,
                block_size: 0,
                footer,
            };
            Arc::new(Segment::new(record, Default::default()))
        };
        mebibytes.iter().zip(2..).map(segment).collect()
    }

    /// When the next compaction is due, and how many of the newest runs it takes.
    fn plan(mebibytes: &[u64]) -> Option<(i64, usize)> {
        next(&tablet(mebibytes), 1_000_000).map(|(due, segments)| (due, segments.len()))
    }

    #[test]
    fn small_runs_are_merged_soon_and_a_large_one_only_after_a_long_quiet() {
        assert_eq!(plan(&[500]), None);
        assert_eq!(plan(&[500, 0, 0, 0, 0]), Some((0, 4)));
        assert_eq!(plan(&[500, 0, 0]), Some((1_002_000, 2)));
        assert_eq!(plan(&[500, 0]), Some((1_502_000, 2)));
        assert_eq!(plan(&[5000, 0]), None);
        assert_eq!(plan(&[5000, 2000, 600, 0]), Some((0, 4)));
    }
}
