//! The steps that verify an attestation logged in Rekor v1, in the library's order.

use x509_parser::prelude::{FromDer, X509Certificate};

use super::material::Material;
use super::root::Trust;
use super::{UNREADABLE, certificate, library, log_body, log_entry, sct};
use crate::Rejection;
use crate::cosign::dsse::Envelope;
use crate::key::PublicKey;

/// Checks that the material vouches for `envelope`. `layer` is the envelope as it was written, in
/// the legacy form. A bundle does not keep those bytes.
pub(super) fn verify(
    root: &Trust,
    material: &Material,
    envelope: &Envelope,
    layer: Option<&[u8]>,
) -> Result<(), Rejection> {
    library::check_structure(material, envelope.signature())?;

    let mut times = material.stamped_times.clone();
    for entry in material.log_entries() {
        times.extend(log_entry::verify(root, entry)?);
    }

    // Every time must fit, so that one backdated timestamp cannot revive an expired certificate.
    let mut issuer_key = None;
    for time in times {
        issuer_key = Some(certificate::verify(root, &material.chain(), time)?);
    }
    let issuer_key = issuer_key.ok_or(Rejection::Unlogged)?;

    let (_, leaf) =
        X509Certificate::from_der(material.certificate.as_bytes()).map_err(|_| UNREADABLE)?;
    if root.requires_sct() {
        sct::verify(root, &leaf, &issuer_key)?;
    }

    let key = PublicKey::from_info(leaf.public_key()).ok_or(UNREADABLE)?;
    if !key.verifies_cosign(envelope.signed_bytes(), envelope.signature()) {
        return Err(Rejection::Damaged);
    }

    // Without this, any entry from the certificate's few minutes would give a time of signing.
    material.log_entries().iter().try_for_each(|entry| {
        log_body::check(entry.canonicalized_body.as_bytes(), envelope, layer, &material.certificate)
    })
}
