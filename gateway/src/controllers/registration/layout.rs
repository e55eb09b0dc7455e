//! Which configuration each webhook is in. One object holds only so many, and the API server calls
//! the configurations in name order, so the webhooks are cut into runs that keep their order.

use crate::cluster::installation::MAX_PARTS;

/// The limit on one configuration: well within etcd's default of 1.5 MiB for a request.
pub(super) const MAX_PART_BYTES: usize = 1280 << 10;

pub(super) struct Item {
    pub(super) bytes: usize,
    /// The part that it is stored in now.
    pub(super) stored_in: Option<usize>,
}

/// Each item's part, which is `MAX_PARTS` or more if there is no room for it. Items stay where
/// they are if they can, so that a change rewrites one configuration.
pub(super) fn lay_out(items: &[Item], max_bytes: usize) -> Vec<usize> {
    // A part is filled only this far, so that the next item does not make it split again.
    let fill = max_bytes / 5 * 4;
    if items.iter().map(|item| item.bytes).sum::<usize>() <= fill {
        return vec![0; items.len()];
    }
    let mut part = 0;
    let kept = items.iter().map(|item| {
        part = item.stored_in.unwrap_or_default().max(part);
        part
    });
    let fits = |parts: &Vec<usize>| parts.last().is_none_or(|last| *last < MAX_PARTS);
    Some(split(items, kept.collect(), fill, max_bytes))
        .filter(fits)
        .unwrap_or_else(|| split(items, vec![0; items.len()], max_bytes, max_bytes))
}

/// Passes the end of each part that is larger than `max_bytes` on to the next.
fn split(items: &[Item], mut parts: Vec<usize>, fill: usize, max_bytes: usize) -> Vec<usize> {
    let mut start = 0;
    while let Some(part) = parts.get(start).copied() {
        let end = parts.partition_point(|other| *other <= part);
        let mut bytes = 0;
        let totals = items[start..end].iter().map(|item| {
            bytes += item.bytes;
            bytes
        });
        let filled = totals.filter(|total| *total <= fill).count().max(1);
        start = if bytes <= max_bytes { end } else { start + filled };
        parts[start..end].fill(part + 1);
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_keep_the_order_and_their_size_and_most_changes_move_nothing() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut items = Vec::<Item>::new();
        let mut moves = 0;
        for step in 0..3000 {
            if step < 1500 {
                let item = Item { bytes: random.usize(1..30), stored_in: None };
                items.insert(random.usize(..=items.len()), item);
            } else {
                items.remove(random.usize(..items.len()));
            }
            let parts = lay_out(&items, 1000);
            assert!(parts.is_sorted());
            let mut sizes = [0; MAX_PARTS];
            let mut has_moved = false;
            for (item, part) in items.iter_mut().zip(&parts) {
                sizes[*part] += item.bytes;
                has_moved |= item.stored_in.replace(*part).is_some_and(|before| before != *part);
            }
            moves += usize::from(has_moved);
            assert!(sizes.iter().all(|size| *size <= 1000), "{sizes:?}");
            assert!(sizes.iter().sum::<usize>() > 800 || sizes[1..] == [0; MAX_PARTS - 1]);
        }
        assert!(moves < 150, "{moves}");
    }
}
