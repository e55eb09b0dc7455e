//! The JWS envelope: its headers, and its integrity under the certificate it carries.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use rustls_pki_types::CertificateDer;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::chain;
use crate::key::PublicKey;
use crate::{Evidence, Rejection, Unsupported};

const PAYLOAD_TYPE: &str = "application/vnd.cncf.notary.payload.v1+json";
const SCHEME: &str = "io.cncf.notary.signingScheme";
const EXPIRY: &str = "io.cncf.notary.expiry";
const MAX_CERTIFICATES: usize = 8;
const NOT_JWS: Rejection = Rejection::Malformed("not a JWS envelope");

#[derive(Deserialize)]
struct Jws {
    protected: String,
    payload: String,
    signature: String,
    header: Unprotected,
}

#[derive(Deserialize)]
struct Unprotected {
    x5c: Vec<String>,
    #[serde(rename = "io.cncf.notary.timestampSignature")]
    timestamp: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Protected {
    alg: String,
    cty: String,
    #[serde(default)]
    crit: Vec<String>,
    #[serde(rename = "io.cncf.notary.signingScheme")]
    scheme: String,
    #[serde(rename = "io.cncf.notary.signingTime")]
    signing_time: Option<Timestamp>,
    #[serde(rename = "io.cncf.notary.expiry")]
    expiry: Option<Timestamp>,
    #[serde(rename = "io.cncf.notary.verificationPlugin")]
    plugin: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Payload {
    #[serde(rename = "targetArtifact")]
    target: Descriptor,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
}

/// The content of an envelope, as signed by the holder of its first certificate. Whether that
/// holder is trusted has not been checked.
pub(super) struct Envelope {
    pub(super) certificates: Vec<CertificateDer<'static>>,
    pub(super) digest: String,
    pub(super) expiry: Option<Timestamp>,
    pub(super) timestamped: bool,
}

impl Envelope {
    /// Parses the envelope, and verifies its signature under its own first certificate.
    pub(super) fn open(evidence: &Evidence) -> Result<Self, Rejection> {
        let jws: Jws = match evidence.media_type.as_str() {
            "application/jose+json" => {
                serde_json::from_slice(&evidence.content).map_err(|_| NOT_JWS)?
            }
            "application/cose" => return Err(Unsupported::Cose.into()),
            _ => return Err(NOT_JWS),
        };
        let protected: Protected =
            decode(&jws.protected).ok_or(Rejection::Malformed("bad protected headers"))?;
        protected.check()?;

        if jws.header.x5c.len() > MAX_CERTIFICATES {
            return Err(Rejection::Malformed("too many certificates"));
        }
        let certificates: Vec<CertificateDer<'_>> = (jws.header.x5c.iter())
            .map(|text| BASE64_STANDARD.decode(text).map(Into::into).map_err(|_| NOT_JWS))
            .collect::<Result<_, _>>()?;
        let leaf =
            chain::parse(certificates.first().ok_or(Rejection::Malformed("no certificate"))?)?;
        let unfit = Rejection::Malformed("the algorithm does not fit the certificate's key");
        let key = PublicKey::from_info(leaf.public_key()).ok_or(unfit.clone())?;
        let (_, algorithm) =
            key.notation_algorithm().filter(|(name, _)| *name == protected.alg).ok_or(unfit)?;
        let signature = BASE64_URL_SAFE_NO_PAD.decode(&jws.signature).map_err(|_| NOT_JWS)?;
        if !key.verifies(
            algorithm,
            format!("{}.{}", jws.protected, jws.payload).as_bytes(),
            &signature,
        ) {
            return Err(Rejection::Damaged);
        }

        let payload: Payload =
            decode(&jws.payload).ok_or(Rejection::Malformed("not a Notation payload"))?;
        let timestamped = jws.header.timestamp.is_some();
        Ok(Self {
            certificates,
            digest: payload.target.digest,
            expiry: protected.expiry,
            timestamped,
        })
    }
}

impl Protected {
    fn check(&self) -> Result<(), Rejection> {
        match self.scheme.as_str() {
            "notary.x509" => {}
            "notary.x509.signingAuthority" => return Err(Unsupported::SigningAuthority.into()),
            _ => return Err(Rejection::Malformed("unknown signing scheme")),
        }
        if self.plugin.is_some() || self.crit.iter().any(|name| name != SCHEME && name != EXPIRY) {
            return Err(Unsupported::CriticalHeader.into());
        }
        let critical = |name: &str| self.crit.iter().any(|it| it == name);
        if !critical(SCHEME) || critical(EXPIRY) != self.expiry.is_some() {
            return Err(Rejection::Malformed("crit does not match the headers"));
        }
        if self.signing_time.is_none() {
            return Err(Rejection::Malformed("no signing time"));
        }
        if self.cty != PAYLOAD_TYPE {
            return Err(Rejection::Malformed("not a Notation payload"));
        }
        Ok(())
    }
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}
