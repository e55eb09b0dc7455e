//! Why a signer cannot be built from a policy's `trust`.

/// A mistake in the key, identity or trust root that a [`Signer`](crate::Signer) was given.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SignerError {
    #[error("expected exactly one PEM block of type PUBLIC KEY")]
    NotOnePublicKey,
    #[error("the public key is malformed")]
    MalformedKey,
    #[error("the key must be ECDSA (P-256, P-384 or P-521), RSA (2048 to 8192 bits) or Ed25519")]
    UnsupportedKey,
    #[error("the issuer and the subject must not be empty")]
    EmptyIssuerOrSubject,
    #[error("the subject's regex is invalid: {0}")]
    InvalidSubjectRegex(String),
    #[error("the trusted root is invalid: {0}")]
    InvalidTrustedRoot(String),
    #[error("the trusted root needs certificateAuthorities and tlogs")]
    IncompleteTrustedRoot,
    /// A trusted root that parses, but that Sigstore's verifier refuses.
    #[error("{0}")]
    UnusableTrustedRoot(String),
    #[error("expected one or more PEM blocks of type CERTIFICATE")]
    NoCertificates,
    /// A root certificate that does not parse. Positions start at 1.
    #[error("certificate {position} is malformed")]
    MalformedCertificate { position: usize },
    /// A mistake in the Notation roots that `store` names.
    #[error("{store}: {reason}")]
    InvalidStore { store: &'static str, reason: Box<SignerError> },
    #[error("certificates or signing authorities are required")]
    NoRoots,
    #[error("a timestamp can be required only with timestamp authorities")]
    NoTimestampAuthorities,
    #[error(r#"identities must not be empty; "*" trusts any"#)]
    NoIdentities,
    #[error(r#""*" must be the only identity"#)]
    WildcardAmongIdentities,
    #[error("identity {identity:?}: {reason}")]
    InvalidIdentity { identity: String, reason: IdentityError },
}

/// A mistake in a Notation identity, which is written `x509.subject: C=.., ST=.., O=..`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IdentityError {
    #[error(r#"must start with "x509.subject:""#)]
    MissingPrefix,
    #[error("expected NAME=value between commas")]
    MalformedAttribute,
    #[error("unknown attribute {0:?}")]
    UnknownAttribute(String),
    #[error("{0} is given twice")]
    RepeatedAttribute(String),
    #[error("C, ST and O are required")]
    MissingAttributes,
    #[error("a + must be escaped with a backslash")]
    UnescapedPlus,
    #[error("a backslash may only escape punctuation")]
    InvalidEscape,
}
