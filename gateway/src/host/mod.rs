//! What policies reach outside the review, in a running replica.

pub(crate) mod images;
pub(crate) mod ledgers;
