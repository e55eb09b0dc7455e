//! The certificate Secret: its format, and every replica's watch on it. Through the API, since a
//! mounted Secret can lag by minutes.

use std::convert::Infallible;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use usher_workers::runtime::fingerprint;

use super::Replica;
use crate::{
    api::reflector::{Update, reflect},
    pki::{self, Identity},
};

/// A stored format: keys may be added, never changed.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Certificates {
    /// `ca.crt`: every CA to trust. Two during a rotation.
    pub(crate) trusted: String,
    /// `signer.crt` and `signer.key`: the newest CA.
    pub(crate) signer: Identity,
    /// `tls.crt` and `tls.key`. Absent while a lost Secret's new CA is being introduced.
    pub(crate) leaf: Option<Identity>,
}

impl Certificates {
    /// The certificates in a Secret. `None` if the Secret has been emptied or damaged.
    pub(crate) fn read(secret: &Value) -> Option<Self> {
        let text = |key: &str| {
            String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()
        };
        let identity = |name: &str| {
            let identity = Identity {
                chain: text(&format!("{name}.crt"))?,
                key: text(&format!("{name}.key"))?,
            };
            identity.is_whole().then_some(identity)
        };
        let trusted = text("ca.crt").filter(|pem| pki::roots(pem).is_ok())?;
        let signer = identity("signer")?;
        // Another tool may write its own certificate here, which no caller would trust.
        let leaf = identity("tls").filter(|leaf| leaf.chains_to(&trusted));
        trusted.contains(signer.chain.trim()).then_some(Self { trusted, signer, leaf })
    }

    pub(crate) fn data(&self) -> Value {
        let mut entries = vec![
            ("ca.crt", &self.trusted),
            ("signer.crt", &self.signer.chain),
            ("signer.key", &self.signer.key),
        ];
        entries.extend(
            self.leaf.iter().flat_map(|leaf| [("tls.crt", &leaf.chain), ("tls.key", &leaf.key)]),
        );
        entries.into_iter().map(|(key, pem)| (key, json!(BASE64_STANDARD.encode(pem)))).collect()
    }

    pub(crate) fn fingerprint(&self) -> String {
        fingerprint(&(&self.trusted, self.leaf.as_ref().map(|leaf| &leaf.chain)))
    }
}

/// A Secret that goes missing changes nothing here: the replica serves on from memory.
pub(super) async fn follow(replica: &Replica) -> Infallible {
    reflect(
        &replica.api,
        &replica.installation.secrets(),
        |secret| Certificates::read(&secret),
        |update, _| {
            let found = match update {
                Update::All(mut all) => all.pop_first().map(|(_, found)| found),
                Update::One(_, found) => found,
                Update::Failed(_) => return,
            };
            if let Some(certificates) = found
                && let Err(error) = replica.adopt(certificates)
            {
                tracing::error!(error = format!("{error:#}"), "cannot use the certificate Secret");
            }
        },
    )
    .await
}
