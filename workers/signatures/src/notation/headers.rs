//! The signed headers of an envelope, and the rules for them that JWS and COSE share.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Rejection, Unsupported};

pub(super) const SCHEME: &str = "io.cncf.notary.signingScheme";
pub(super) const SIGNING_TIME: &str = "io.cncf.notary.signingTime";
pub(super) const AUTHENTIC_SIGNING_TIME: &str = "io.cncf.notary.authenticSigningTime";
pub(super) const EXPIRY: &str = "io.cncf.notary.expiry";
pub(super) const PLUGIN: &str = "io.cncf.notary.verificationPlugin";
pub(super) const BAD_HEADERS: Rejection = Rejection::Malformed("bad protected headers");
const PAYLOAD_TYPE: &str = "application/vnd.cncf.notary.payload.v1+json";

/// The protected headers, under their names in JWS.
#[derive(Deserialize)]
pub(super) struct Headers {
    pub(super) alg: String,
    pub(super) cty: String,
    #[serde(default)]
    pub(super) crit: Vec<String>,
    #[serde(rename = "io.cncf.notary.signingScheme")]
    pub(super) scheme: String,
    #[serde(rename = "io.cncf.notary.signingTime")]
    pub(super) signing_time: Option<Timestamp>,
    #[serde(rename = "io.cncf.notary.authenticSigningTime")]
    pub(super) authentic_signing_time: Option<Timestamp>,
    #[serde(rename = "io.cncf.notary.expiry")]
    pub(super) expiry: Option<Timestamp>,
    #[serde(rename = "io.cncf.notary.verificationPlugin")]
    pub(super) plugin: Option<IgnoredAny>,
}

/// Who made a signature, which decides the roots that it needs and whose time is believed.
#[derive(Clone, Copy)]
pub(super) enum Scheme {
    /// The holder of the certificate.
    X509,
    /// A signing service, which is trusted to tell the time.
    SigningAuthority { signed_at: Timestamp },
}

impl Headers {
    /// Checks that the headers are complete and understood, and returns their scheme.
    pub(super) fn check(&self) -> Result<Scheme, Rejection> {
        let scheme = match self.scheme.as_str() {
            "notary.x509" => self.signing_time.map(|_| Scheme::X509),
            "notary.x509.signingAuthority" => {
                self.authentic_signing_time.map(|signed_at| Scheme::SigningAuthority { signed_at })
            }
            _ => return Err(Rejection::Malformed("unknown signing scheme")),
        };
        let scheme = scheme.ok_or(Rejection::Malformed("no signing time"))?;

        // Each header that may be critical, and whether it must be.
        let known = [
            (SCHEME, true),
            (EXPIRY, self.expiry.is_some()),
            (AUTHENTIC_SIGNING_TIME, matches!(scheme, Scheme::SigningAuthority { .. })),
        ];
        let is_known = |name: &String| known.iter().any(|(it, _)| it == name);
        if self.plugin.is_some() || !self.crit.iter().all(is_known) {
            return Err(Unsupported::CriticalHeader.into());
        }
        let is_critical = |name: &str| self.crit.iter().any(|it| it == name);
        if known.iter().any(|&(name, required)| is_critical(name) != required) {
            return Err(Rejection::Malformed("crit does not match the headers"));
        }
        if self.cty != PAYLOAD_TYPE {
            return Err(Rejection::Malformed("not a Notation payload"));
        }
        Ok(scheme)
    }
}
