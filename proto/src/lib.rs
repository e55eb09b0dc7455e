//! Wire and resource formats.
