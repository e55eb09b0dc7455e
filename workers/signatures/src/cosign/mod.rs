//! cosign's two forms, signed by key or keyless.

pub(crate) mod bundle;
mod keyless;
pub(crate) mod legacy;

pub(crate) use keyless::Keyless;
