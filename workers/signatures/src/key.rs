//! Public keys, and the algorithms that each tool uses with them.

use aws_lc_rs::digest;
use aws_lc_rs::signature::{
    self as alg, ParsedPublicKey, UnparsedPublicKey, VerificationAlgorithm,
};
use rustls_pki_types::SubjectPublicKeyInfoDer;
use rustls_pki_types::pem::PemObject;
use sigstore_verify::crypto::{SigningScheme, verify_signature};
use sigstore_verify::types::{DerPublicKey, SignatureBytes};
use x509_parser::oid_registry as oid;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};

use crate::SignerError;

type Algorithm = &'static dyn VerificationAlgorithm;

/// A public key of a supported type and size.
pub(crate) struct PublicKey {
    kind: Kind,
    bytes: Vec<u8>,
    /// The whole SubjectPublicKeyInfo.
    info: Vec<u8>,
}

/// A hash function that a timestamp authority may use.
#[derive(Clone, Copy)]
pub(crate) enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

impl Hash {
    pub(crate) fn of(self, bytes: &[u8]) -> digest::Digest {
        let algorithm = match self {
            Self::Sha256 => &digest::SHA256,
            Self::Sha384 => &digest::SHA384,
            Self::Sha512 => &digest::SHA512,
        };
        digest::digest(algorithm, bytes)
    }
}

#[derive(Clone, Copy)]
enum Kind {
    P256,
    P384,
    P521,
    Rsa { bits: usize },
    Ed25519,
}

impl PublicKey {
    pub(crate) fn from_pem(pem: &str) -> Result<Self, SignerError> {
        let mut blocks = SubjectPublicKeyInfoDer::pem_slice_iter(pem.trim().as_bytes());
        let Some(Ok(der)) = blocks.next().filter(|_| blocks.next().is_none()) else {
            return Err(SignerError::NotOnePublicKey);
        };
        let (_, info) =
            SubjectPublicKeyInfo::from_der(&der).map_err(|_| SignerError::MalformedKey)?;
        let key = Self::from_info(&info).ok_or(SignerError::UnsupportedKey)?;
        // A bad point would otherwise show up only later, as "another key" on every image.
        if key.cosign_algorithms().iter().any(|&it| ParsedPublicKey::new(it, &key.bytes).is_err()) {
            return Err(SignerError::MalformedKey);
        }
        Ok(key)
    }

    /// The key in a SubjectPublicKeyInfo, if its type and size are supported.
    pub(crate) fn from_info(info: &SubjectPublicKeyInfo<'_>) -> Option<Self> {
        let family = &info.algorithm.algorithm;
        let kind = if *family == oid::OID_KEY_TYPE_EC_PUBLIC_KEY {
            let curve = info.algorithm.parameters.as_ref()?.as_oid().ok()?;
            let curves = [
                (oid::OID_EC_P256, Kind::P256),
                (oid::OID_NIST_EC_P384, Kind::P384),
                (oid::OID_NIST_EC_P521, Kind::P521),
            ];
            curves.into_iter().find(|(known, _)| *known == curve)?.1
        } else if *family == oid::OID_SIG_ED25519 {
            Kind::Ed25519
        } else if let x509_parser::public_key::PublicKey::RSA(rsa) = info.parsed().ok()? {
            let bits = rsa.modulus.iter().skip_while(|&&byte| byte == 0).count() * 8;
            (2048..=8192).contains(&bits).then_some(Kind::Rsa { bits })?
        } else {
            return None;
        };
        Some(Self { kind, bytes: info.subject_public_key.data.to_vec(), info: info.raw.to_vec() })
    }

    /// Whether `signature` is this key's signature of `message`, by any algorithm that cosign uses.
    pub(crate) fn verifies_cosign(&self, message: &[u8], signature: &[u8]) -> bool {
        self.cosign_algorithms().iter().any(|&it| self.verifies(it, message, signature))
            || matches!(self.kind, Kind::Ed25519) && self.verifies_prehashed(message, signature)
    }

    /// Whether `signature` is this key's Ed25519ph signature of `message`. cosign uses that
    /// algorithm in bundles, and aws-lc-rs does not offer it.
    fn verifies_prehashed(&self, message: &[u8], signature: &[u8]) -> bool {
        let key = DerPublicKey::new(self.info.clone());
        let signature = SignatureBytes::from_bytes(signature);
        verify_signature(&key, message, &signature, SigningScheme::Ed25519Ph).is_ok()
    }

    /// The algorithms that cosign may use with this key. With the larger curves, the hash depends
    /// on cosign's version and on the form. With RSA, it is the signer's choice.
    fn cosign_algorithms(&self) -> Vec<Algorithm> {
        match self.kind {
            Kind::P256 => vec![&alg::ECDSA_P256_SHA256_ASN1],
            Kind::P384 => vec![&alg::ECDSA_P384_SHA384_ASN1, &alg::ECDSA_P384_SHA256_ASN1],
            Kind::P521 => vec![&alg::ECDSA_P521_SHA512_ASN1, &alg::ECDSA_P521_SHA256_ASN1],
            Kind::Rsa { .. } => vec![
                &alg::RSA_PKCS1_2048_8192_SHA256,
                &alg::RSA_PKCS1_2048_8192_SHA384,
                &alg::RSA_PKCS1_2048_8192_SHA512,
            ],
            Kind::Ed25519 => vec![&alg::ED25519],
        }
    }

    /// The one algorithm that Notation allows this key, so the envelope cannot choose another,
    /// and its name in JWS.
    pub(crate) fn notation_algorithm(&self) -> Option<(&'static str, Algorithm)> {
        Some(match self.kind {
            Kind::P256 => ("ES256", &alg::ECDSA_P256_SHA256_FIXED),
            Kind::P384 => ("ES384", &alg::ECDSA_P384_SHA384_FIXED),
            Kind::P521 => ("ES512", &alg::ECDSA_P521_SHA512_FIXED),
            Kind::Rsa { bits: 2048 } => ("PS256", &alg::RSA_PSS_2048_8192_SHA256),
            Kind::Rsa { bits: 3072 } => ("PS384", &alg::RSA_PSS_2048_8192_SHA384),
            Kind::Rsa { bits: 4096 } => ("PS512", &alg::RSA_PSS_2048_8192_SHA512),
            Kind::Rsa { .. } | Kind::Ed25519 => return None,
        })
    }

    /// Whether `signature` is this key's ECDSA or RSA signature of `message`, made with `hash`.
    pub(crate) fn verifies_with(&self, hash: Hash, message: &[u8], signature: &[u8]) -> bool {
        let algorithms: Vec<Algorithm> = match (self.kind, hash) {
            (Kind::P256, Hash::Sha256) => vec![&alg::ECDSA_P256_SHA256_ASN1],
            (Kind::P256, Hash::Sha384) => vec![&alg::ECDSA_P256_SHA384_ASN1],
            (Kind::P256, Hash::Sha512) => vec![&alg::ECDSA_P256_SHA512_ASN1],
            (Kind::P384, Hash::Sha256) => vec![&alg::ECDSA_P384_SHA256_ASN1],
            (Kind::P384, Hash::Sha384) => vec![&alg::ECDSA_P384_SHA384_ASN1],
            (Kind::P384, Hash::Sha512) => vec![&alg::ECDSA_P384_SHA512_ASN1],
            (Kind::P521, Hash::Sha256) => vec![&alg::ECDSA_P521_SHA256_ASN1],
            (Kind::P521, Hash::Sha384) => vec![&alg::ECDSA_P521_SHA384_ASN1],
            (Kind::P521, Hash::Sha512) => vec![&alg::ECDSA_P521_SHA512_ASN1],
            (Kind::Rsa { .. }, Hash::Sha256) => {
                vec![&alg::RSA_PKCS1_2048_8192_SHA256, &alg::RSA_PSS_2048_8192_SHA256]
            }
            (Kind::Rsa { .. }, Hash::Sha384) => {
                vec![&alg::RSA_PKCS1_2048_8192_SHA384, &alg::RSA_PSS_2048_8192_SHA384]
            }
            (Kind::Rsa { .. }, Hash::Sha512) => {
                vec![&alg::RSA_PKCS1_2048_8192_SHA512, &alg::RSA_PSS_2048_8192_SHA512]
            }
            (Kind::Ed25519, _) => vec![],
        };
        algorithms.into_iter().any(|it| self.verifies(it, message, signature))
    }

    pub(crate) fn verifies(&self, algorithm: Algorithm, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(algorithm, &self.bytes).verify(message, signature).is_ok()
    }
}
