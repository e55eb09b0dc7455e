//! The timestamp countersignature: an authority's word that a signature existed at some time.

use rustls_pki_types::CertificateDer;

use super::chain::{self, Chain, MAX_CERTIFICATES, Period};
use super::token::{Info, Token};
use super::usage::Purpose;
use crate::Rejection::{self, BadTimestamp};
use crate::key::PublicKey;

const MALFORMED: Rejection = BadTimestamp("it is malformed");
const UNTRUSTED: Rejection = BadTimestamp("its authority does not chain to a trusted root");

/// Checks that `token` is a timestamp of `signature` by an authority under `roots`, and returns the
/// period in which it was made.
pub(super) fn verify(
    token: &[u8],
    signature: &[u8],
    roots: &[CertificateDer<'_>],
) -> Result<Period, Rejection> {
    let Token { content, certificates, signer } = Token::parse(token).ok_or(MALFORMED)?;
    let info = Info::parse(content).ok_or(MALFORMED)?;
    if certificates.len() > MAX_CERTIFICATES {
        return Err(MALFORMED);
    }
    if !info.imprint.is_of(signature) {
        return Err(BadTimestamp("it is for another signature"));
    }

    let leaf = certificates.iter().find(|it| signer.certificate.is_of(it)).ok_or(MALFORMED)?;
    let leaf = chain::parse(leaf).map_err(|_| MALFORMED)?;
    let key = PublicKey::from_info(leaf.public_key()).ok_or(MALFORMED)?;
    if !signer.content.is_of(content)
        || !key.verifies_with(signer.content.hash, &signer.attributes, signer.signature)
    {
        return Err(BadTimestamp("its signature does not match its content"));
    }

    // A token need not carry its root. The chain is judged at the stamped time, as by Notation, so
    // a timestamp outlives its authority's certificate.
    let candidates: Vec<_> = (roots.iter().map(AsRef::as_ref).chain(certificates))
        .filter_map(|der| chain::parse(der).ok())
        .filter(|it| Period::of(it).contains(info.time))
        .collect();
    match Chain::build(leaf, &candidates, roots, Purpose::Timestamping) {
        Ok(chain) if chain.validity.contains(info.time) => {}
        Ok(_) => return Err(BadTimestamp("its authority's certificate was not valid at the time")),
        Err(Rejection::UntrustedCertificate) => return Err(UNTRUSTED),
        Err(_) => {
            return Err(BadTimestamp("its authority's certificates are not fit for timestamps"));
        }
    }
    Ok(Period {
        start: info.time.checked_sub(info.accuracy).map_err(|_| MALFORMED)?,
        end: info.time.checked_add(info.accuracy).map_err(|_| MALFORMED)?,
    })
}
