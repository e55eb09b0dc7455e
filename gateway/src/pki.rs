//! Making and reading certificates. No I/O, and the time is always an argument.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    RootCertStore,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::CertifiedKey,
};
use x509_parser::certificate::X509Certificate;

/// A certificate is valid from this long before it was made, since clocks differ.
const BACKDATING: Duration = Duration::from_hours(1);

/// A certificate chain and its key, both PEM.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) chain: String,
    pub(crate) key: String,
}

impl Identity {
    pub(crate) fn authority(now: SystemTime, expiry: SystemTime) -> Result<Self> {
        // Two CAs are trusted together during a rotation, and are told apart by name.
        let mut params = params(&format!("usher-ca-{:08x}", fastrand::u32(..)), &[], now, expiry)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        Ok(Self { chain: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// A certificate for serving under `names`, and for calling peers.
    pub(crate) fn issue(
        &self,
        names: &[String],
        now: SystemTime,
        expiry: SystemTime,
    ) -> Result<Self> {
        let issuer = Issuer::from_ca_cert_pem(&self.chain, KeyPair::from_pem(&self.key)?)?;
        let mut params = params("usher", names, now, expiry)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self { chain: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }

    /// Whether both parts can be read, and belong together.
    pub(crate) fn is_whole(&self) -> bool {
        self.to_der()
            .is_ok_and(|(chain, key)| CertifiedKey::from_der(chain, key, &provider()).is_ok())
    }

    pub(crate) fn expiry(&self) -> Result<SystemTime> {
        self.inspect(|certificate| certificate.validity().not_after.to_datetime().into())
    }

    /// Whether this CA issued the certificate. Names suffice, since Usher's CAs all have different
    /// ones.
    pub(crate) fn is_issued_by(&self, authority: &Self) -> bool {
        let names = (
            self.inspect(|leaf| leaf.issuer().to_string()),
            authority.inspect(|ca| ca.subject().to_string()),
        );
        matches!(names, (Ok(issuer), Ok(input)) if issuer == input)
    }

    /// Whether a client that trusts `bundle` accepts it now, or did until it expired.
    pub(crate) fn chains_to(&self, bundle: &str) -> bool {
        let (Ok(chain), Ok(roots), Ok(expiry)) =
            (certificates(&self.chain), roots(bundle), self.expiry())
        else {
            return false;
        };
        let algorithms = provider().signature_verification_algorithms.all;
        let time = SystemTime::now().min(expiry).duration_since(UNIX_EPOCH).unwrap_or_default();
        let now = UnixTime::since_unix_epoch(time);
        chain.split_first().is_some_and(|(leaf, rest)| {
            ParsedCertificate::try_from(leaf)
                .and_then(|leaf| {
                    verify_server_cert_signed_by_trust_anchor(&leaf, &roots, rest, now, algorithms)
                })
                .is_ok()
        })
    }

    /// The CA in `bundle` that it chains to, as PEM.
    pub(crate) fn issuer_in(&self, bundle: &str) -> Option<String> {
        let mut authorities = bundle.split_inclusive("-----END CERTIFICATE-----");
        authorities.find(|pem| self.chains_to(pem)).map(|pem| format!("{}\n", pem.trim()))
    }

    pub(crate) fn covers(&self, names: &[String]) -> bool {
        let chain = certificates(&self.chain).unwrap_or_default();
        let Some(Ok(leaf)) = chain.first().map(ParsedCertificate::try_from) else { return false };
        names.iter().all(|name| {
            ServerName::try_from(name.as_str())
                .ok()
                .is_none_or(|name| verify_server_name(&leaf, &name).is_ok())
        })
    }

    fn inspect<T>(&self, look: impl FnOnce(&X509Certificate<'_>) -> T) -> Result<T> {
        let der = CertificateDer::from_pem_slice(self.chain.as_bytes())?;
        Ok(look(&x509_parser::parse_x509_certificate(&der)?.1))
    }

    pub(crate) fn to_der(&self) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).ok();
        Ok((certificates(&self.chain)?, key.context("found no unencrypted PEM private key")?))
    }
}

fn params(
    name: &str,
    hosts: &[String],
    now: SystemTime,
    expiry: SystemTime,
) -> Result<CertificateParams> {
    let mut params =
        CertificateParams::new(hosts).context("a host name cannot go in a certificate")?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = (now - BACKDATING).into();
    params.not_after = expiry.into();
    Ok(params)
}

pub(crate) fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates =
        CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    let certificates = certificates.context("a PEM certificate is damaged")?;
    ensure!(!certificates.is_empty(), "found no PEM certificate");
    Ok(certificates)
}

/// One for each certificate in `pem`.
pub(crate) fn fingerprints(pem: &str) -> Vec<String> {
    let certificates = certificates(pem).unwrap_or_default();
    certificates.iter().map(|der| usher_workers::runtime::fingerprint(&der.as_ref())).collect()
}

pub(crate) fn roots(pem: &str) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(pem)? {
        roots.add(certificate).context("a CA certificate is damaged")?;
    }
    Ok(roots)
}

pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}
