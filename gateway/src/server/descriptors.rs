//! The limit on open files, which connections must not use up.

use super::admin;

/// The descriptors kept for watches, peers, registries, remotes and files.
const KEPT_BACK: usize = 256;

/// Raises the limit as far as it will go. Returns how many of the `wanted` connections fit in it.
pub(crate) fn room_for(wanted: usize) -> usize {
    let limit = rlimit::increase_nofile_limit(u64::MAX).unwrap_or(u64::MAX);
    let limit = usize::try_from(limit).unwrap_or(usize::MAX);
    let room = limit.saturating_sub(KEPT_BACK + admin::MAX_CONNECTIONS).max(limit / 4);
    if room < wanted {
        tracing::warn!(limit, room, "the limit on open files has no room for --max-connections");
    }
    room.min(wanted)
}
