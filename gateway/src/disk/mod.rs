//! Reading users' files, and following their changes.

mod listing;
pub(crate) mod policies;
mod watch;

pub(crate) use listing::read;
pub(crate) use watch::Watch;
