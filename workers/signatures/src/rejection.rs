//! Why a piece of evidence does not count.

/// The reason why a signature does not count, as one line for a denial. A greater variant came
/// closer to being accepted, and so tells more. No message quotes the evidence, which anyone who
/// can push may have written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
pub enum Rejection {
    #[error("signed with a tool that the policy does not trust")]
    OtherTool,
    #[error("has a signature, which is not an attestation")]
    NotAttestation,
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
    #[error("signed by a signing authority, and the policy trusts none")]
    NoSigningAuthority,
    #[error("{0} is not in the trusted root, which may be out of date")]
    NotInRoot(Authority),
    #[error("{0} are not supported")]
    Unsupported(Unsupported),
    #[error("the signature has no valid transparency-log entry or timestamp")]
    Unlogged,
    #[error("the transparency-log entry is for another signature")]
    OtherLogEntry,
    #[error("the signing certificate has no signed certificate timestamp (SCT)")]
    NoSct,
    #[error("logged or timestamped after the signing certificate had expired")]
    LoggedAfterExpiry,
    #[error("logged or timestamped before the signing certificate was valid")]
    LoggedBeforeValidity,
    #[error("signed by an identity from another issuer")]
    WrongIssuer,
    #[error("signed by another identity")]
    WrongIdentity,
    #[error(
        "signed by another identity: subjectRegex matches a part of the subject, but must match all of it"
    )]
    PartlyMatchedIdentity,
    #[error("signed for another image")]
    OtherImage,
    #[error("a certificate is not fit for signing: {0}")]
    UnfitCertificate(&'static str),
    #[error("a certificate of the signer is not valid yet")]
    CertificateNotYetValid,
    #[error("a certificate of the signer has expired")]
    CertificateExpired,
    #[error(
        "a certificate of the signer has expired, and the policy trusts no timestamp authority"
    )]
    CertificateExpiredWithTimestamp,
    #[error("the signature has no timestamp countersignature, which the policy requires")]
    NoTimestamp,
    #[error("the timestamp countersignature does not count: {0}")]
    BadTimestamp(&'static str),
    #[error("signed at a time when a certificate of the signer was not valid")]
    SignedOutsideValidity,
    #[error("the signature has expired")]
    Expired,
}

/// A Sigstore service that a keyless signature relies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
pub enum Authority {
    #[error("the signature's transparency log")]
    TransparencyLog,
    #[error("the signature's timestamp authority")]
    Timestamp,
    #[error("the authority that issued the signing certificate")]
    Certificate,
    #[error("the key that signed the certificate's SCT")]
    CertificateLog,
}

/// A kind of signature that is recognised but cannot be checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
pub enum Unsupported {
    #[error("Sigstore bundles of versions other than 0.1 to 0.3")]
    BundleVersion,
    #[error("Sigstore bundles without a DSSE envelope")]
    MessageSignature,
    #[error("transparency-log entries of this kind")]
    LogEntryKind,
    #[error("Notation signatures that need a plugin or have unknown critical headers")]
    CriticalHeader,
}

impl From<Unsupported> for Rejection {
    fn from(form: Unsupported) -> Self {
        Self::Unsupported(form)
    }
}
