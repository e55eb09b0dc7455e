//! The log's word for a Rekor v1 entry: its signed promise, and its proof of inclusion.

use jiff::Timestamp;
use sigstore_verify::crypto::VerificationKey;
use sigstore_verify::types::bundle::InclusionProof;
use sigstore_verify::types::{Sha256Hash, SignatureBytes, TransparencyLogEntry};

use super::root::Trust;
use crate::Authority;
use crate::Rejection::{self, Unlogged};

const UNKNOWN_LOG: Rejection = Rejection::NotInRoot(Authority::TransparencyLog);

/// Checks that a log of `root` holds the entry. Returns the time of logging if the log has signed
/// it, which only a promise does.
pub(super) fn verify(
    root: &Trust,
    entry: &TransparencyLogEntry,
) -> Result<Option<Timestamp>, Rejection> {
    let log = Sha256Hash::try_from(entry.log_id.key_id.as_bytes()).map_err(|_| Unlogged)?;
    if let Some(proof) = &entry.inclusion_proof {
        let key = root.rekor_keys.key(&log).ok_or(UNKNOWN_LOG)?;
        if !proves(proof, entry, key) {
            return Err(Unlogged);
        }
    }
    let Some(promise) = &entry.inclusion_promise else {
        return if entry.inclusion_proof.is_some() { Ok(None) } else { Err(Unlogged) };
    };
    let time = entry.integrated_time.ok_or(Unlogged)?;
    let key = root.rekor_keys.key_at(&log, time).ok_or(UNKNOWN_LOG)?;
    // This is canonical JSON: the keys are in order, and no value needs an escape.
    let promised = format!(
        r#"{{"body":"{}","integratedTime":{},"logID":"{}","logIndex":{}}}"#,
        entry.canonicalized_body.to_base64(),
        time.as_second(),
        log.to_hex(),
        entry.log_index.get(),
    );
    let signature = SignatureBytes::from_bytes(promise.signed_entry_timestamp.as_bytes());
    key.verify(promised, &signature).map_err(|_| Unlogged)?;
    Ok(Some(time))
}

/// Whether `proof` leads from the entry to a checkpoint that `key` has signed.
fn proves(proof: &InclusionProof, entry: &TransparencyLogEntry, key: &VerificationKey) -> bool {
    let Some(checkpoint) = proof.checkpoint.checkpoint() else { return false };
    let leaf = sigstore_merkle::hash_leaf(entry.canonicalized_body.as_bytes());
    let included = sigstore_merkle::verify_inclusion_proof(
        &leaf,
        proof.log_index.get(),
        proof.tree_size,
        &proof.hashes,
        checkpoint.root_hash(),
    );
    // Witnesses sign a checkpoint too. The log's own signature starts with a prefix of its ID.
    let by_log = (checkpoint.signatures().iter())
        .find(|it| entry.log_id.key_id.as_bytes().starts_with(it.key_id.as_slice()));
    included.is_ok()
        && by_log.is_some_and(|it| key.verify(checkpoint.signed_data(), &it.signature).is_ok())
}
