//! The trusted root: the keys and certificates of one Sigstore instance.

use std::sync::{Arc, LazyLock};

use sigstore_verify::Verifier;
use sigstore_verify::crypto::{Keyring, SigningScheme};
use sigstore_verify::trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, TrustedRoot};

use crate::SignerError;

/// The ways in which a certificate-transparency log may sign.
const CT_SCHEMES: [SigningScheme; 5] = [
    SigningScheme::EcdsaP256Sha256,
    SigningScheme::EcdsaP384Sha384,
    SigningScheme::RsaPkcs1Sha256,
    SigningScheme::RsaPkcs1Sha384,
    SigningScheme::RsaPkcs1Sha512,
];

/// The authorities and logs of a Sigstore instance. Cheap to clone.
#[derive(Clone)]
pub struct SigstoreRoot(Arc<Trust>);

/// A trusted root, with its keys parsed.
pub(super) struct Trust {
    pub(super) document: TrustedRoot,
    pub(super) verifier: Verifier,
    pub(super) rekor_keys: Keyring,
    /// The keys of certificate-transparency logs: a keyring for each signing scheme.
    pub(super) ct_keys: Vec<Keyring>,
}

impl SigstoreRoot {
    /// The root of Sigstore's public instance, as it was when this program was built.
    pub fn public() -> Result<Self, SignerError> {
        static PUBLIC: LazyLock<Result<SigstoreRoot, SignerError>> =
            LazyLock::new(|| SigstoreRoot::from_json(SIGSTORE_PRODUCTION_TRUSTED_ROOT));
        PUBLIC.clone()
    }

    /// The root in a `trusted_root.json`. Certificates need an SCT if and only if it has `ctlogs`.
    pub fn from_json(json: &str) -> Result<Self, SignerError> {
        let document = TrustedRoot::from_json(json)
            .map_err(|error| SignerError::InvalidTrustedRoot(error.to_string()))?;
        if document.certificate_authorities.is_empty() || document.tlogs.is_empty() {
            return Err(SignerError::IncompleteTrustedRoot);
        }
        let trust = Trust::new(document)
            .map_err(|error| SignerError::UnusableTrustedRoot(error.to_string()))?;
        Ok(Self(Arc::new(trust)))
    }

    pub(super) fn trust(&self) -> &Trust {
        &self.0
    }
}

impl Trust {
    fn new(document: TrustedRoot) -> sigstore_verify::Result<Self> {
        let verifier = Verifier::new(&document)?;
        let rekor_keys = document.rekor_keys()?;
        let ct_keys =
            CT_SCHEMES.iter().map(|&it| document.ctfe_keys(it)).collect::<Result<_, _>>()?;
        Ok(Self { document, verifier, rekor_keys, ct_keys })
    }

    pub(super) fn requires_sct(&self) -> bool {
        !self.document.ctlogs.is_empty()
    }
}
