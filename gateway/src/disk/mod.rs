//! Reading users' files, and following their changes.

mod listing;
mod watch;

pub(crate) use listing::{Hidden, list, read, read_one};
pub(crate) use watch::Watch;
