//! Why a piece of evidence does not count.

/// The reason why a signature does not count, as one line for a denial. A greater variant came
/// closer to being accepted, and so tells more. No message quotes the evidence, which anyone who
/// can push may have written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
pub enum Rejection {
    #[error("signed with a tool that the policy does not trust")]
    OtherTool,
    #[error("has an attestation, which is not a signature")]
    Attestation,
    #[error("the signature is malformed: {0}")]
    Malformed(&'static str),
    #[error("signed with a key, but the policy asks for a keyless signature")]
    NotKeyless,
    #[error("the signature does not match its content")]
    Damaged,
    /// The signature does not verify under the trusted key. A damaged payload looks the same, as
    /// the signature names no key.
    #[error("signed with another key")]
    WrongKey,
    #[error("the signing certificate does not chain to a trusted root")]
    UntrustedCertificate,
    #[error("{0} are not supported")]
    Unsupported(Unsupported),
    #[error("the signature has no valid transparency-log entry or timestamp")]
    Unlogged,
    #[error("signed by an identity from another issuer")]
    WrongIssuer,
    #[error("signed by another identity")]
    WrongIdentity,
    #[error("signed for another image")]
    OtherImage,
    #[error("a certificate is not fit for signing: {0}")]
    UnfitCertificate(&'static str),
    #[error("a certificate of the signer is not valid yet")]
    CertificateNotYetValid,
    #[error("a certificate of the signer has expired")]
    CertificateExpired,
    #[error(
        "a certificate of the signer has expired, and timestamp countersignatures are not supported"
    )]
    CertificateExpiredWithTimestamp,
    #[error("the signature has expired")]
    Expired,
}

/// A kind of signature that is recognised but cannot be checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
pub enum Unsupported {
    #[error("Sigstore bundles of versions other than 0.1 to 0.3")]
    BundleVersion,
    #[error("Sigstore bundles without a DSSE envelope")]
    MessageSignature,
    #[error("keyless signatures in cosign's legacy form")]
    LegacyKeyless,
    #[error("keyless signatures of digests other than SHA-256")]
    KeylessDigest,
    #[error("Notation COSE signatures")]
    Cose,
    #[error("Notation signing-authority signatures")]
    SigningAuthority,
    #[error("Notation signatures that need a plugin or have unknown critical headers")]
    CriticalHeader,
}

impl From<Unsupported> for Rejection {
    fn from(form: Unsupported) -> Self {
        Self::Unsupported(form)
    }
}
