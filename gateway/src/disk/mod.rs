//! Reading users' files, and following their changes.

mod listing;
mod watch;

pub(crate) use listing::read;
pub(crate) use watch::Watch;
