//! Which servers to believe.

use std::sync::{Arc, LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

static SYSTEM: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

#[derive(Clone, Copy)]
pub enum Trust<'a> {
    System,
    /// Only these CAs, as PEM.
    Only(&'a [u8]),
}

/// Why a client cannot be told whom to trust.
#[derive(Clone, Debug, thiserror::Error)]
pub enum TrustError {
    #[error("is not base64 of PEM")]
    Encoding,
    #[error("holds no usable PEM certificate")]
    NoCertificate,
    #[error("{0:?} is not a host name")]
    Name(String),
    #[error(transparent)]
    Tls(#[from] Error),
}

/// A `caBundle` field as PEM.
pub(crate) fn decode_bundle(base64: &str) -> Result<Vec<u8>, TrustError> {
    let pem = BASE64_STANDARD
        .decode(base64.split_whitespace().collect::<String>())
        .map_err(|_| TrustError::Encoding)?;
    Trust::Only(&pem).config()?;
    Ok(pem)
}

impl Trust<'_> {
    pub(super) fn config(self) -> Result<ClientConfig, TrustError> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?;
        let Self::Only(pem) = self else {
            roots.add_parsable_certificates(SYSTEM.iter().cloned());
            return Ok(builder.with_root_certificates(roots).with_no_client_auth());
        };
        let listed: Vec<_> = CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect();
        roots.add_parsable_certificates(listed.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        let verifier = Listed { chains: chains.map_err(|_| TrustError::NoCertificate)?, listed };
        Ok(builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth())
    }
}

/// A verifier that also accepts a listed certificate itself. Many webhooks serve one self-signed
/// certificate that is marked as a CA and is also their caBundle. The API server accepts that, and
/// webpki alone would not.
#[derive(Debug)]
struct Listed {
    chains: Arc<WebPkiServerVerifier>,
    listed: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Listed {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.listed.contains(leaf) {
            return self.chains.verify_server_cert(leaf, rest, name, ocsp, now);
        }
        let validity = x509_parser::parse_x509_certificate(leaf)
            .map_err(|_| CertificateError::BadEncoding)?
            .1
            .validity()
            .clone();
        if !(validity.not_before.timestamp()..=validity.not_after.timestamp())
            .contains(&now.as_secs().cast_signed())
        {
            return Err(CertificateError::Expired.into());
        }
        verify_server_name(&ParsedCertificate::try_from(leaf)?, name)
            .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
