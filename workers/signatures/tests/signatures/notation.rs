//! Notation envelopes under a root, an intermediate and a leaf, each case with one thing changed.

use std::time::SystemTime;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as URL, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};
use rcgen::{ExtendedKeyUsagePurpose as Eku, KeyUsagePurpose as Usage};
use serde_json::{Value, json};
use usher_signatures::Rejection::{self, *};
use usher_signatures::{Evidence, Form, Signer, Unsupported};

use crate::{IMAGE, evidence, now, year};

const SCHEME: &str = "io.cncf.notary.signingScheme";
const EXPIRY: &str = "io.cncf.notary.expiry";

pub(crate) struct Case {
    root: CertificateParams,
    intermediate: CertificateParams,
    leaf: CertificateParams,
    protected: Value,
    identity: &'static str,
    /// The intermediate is signed by another key in the root's name.
    forged: bool,
}

fn params(name: &str, is_ca: IsCa, usage: Usage) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.distinguished_name.push(DnType::CountryName, "US");
    params.distinguished_name.push(DnType::StateOrProvinceName, "WA");
    params.distinguished_name.push(DnType::OrganizationName, "Shop, Inc.");
    params.is_ca = is_ca;
    params.key_usages = vec![usage];
    params.not_after = date_time_ymd(2040, 1, 1);
    params
}

pub(crate) fn signed(change: impl FnOnce(&mut Case)) -> (Signer, Evidence) {
    let authority =
        |name| params(name, IsCa::Ca(BasicConstraints::Unconstrained), Usage::KeyCertSign);
    let mut case = Case {
        root: authority("root"),
        intermediate: authority("intermediate"),
        leaf: params("leaf", IsCa::ExplicitNoCa, Usage::DigitalSignature),
        protected: json!({
            "alg": "ES256", "cty": "application/vnd.cncf.notary.payload.v1+json", "crit": [SCHEME],
            SCHEME: "notary.x509", "io.cncf.notary.signingTime": "2024-01-01T00:00:00Z",
        }),
        identity: r"x509.subject: C=US, ST=WA, O=Shop\, Inc.",
        forged: false,
    };
    change(&mut case);

    let key = || KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let [root, forger] =
        [(); 2].map(|()| CertifiedIssuer::self_signed(case.root.clone(), key()).unwrap());
    let issuer = if case.forged { &forger } else { &root };
    let intermediate = CertifiedIssuer::signed_by(case.intermediate, key(), issuer).unwrap();
    let key = key();
    let leaf = case.leaf.signed_by(&key, &intermediate).unwrap();
    let x5c = [leaf.der(), intermediate.der(), root.der()].map(|der| BASE64_STANDARD.encode(der));
    let protected = URL.encode(case.protected.to_string());
    let payload = URL.encode(json!({"targetArtifact": {"digest": IMAGE}}).to_string());
    let key =
        EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key.serialize_der()).unwrap();
    let signature = URL.encode(
        key.sign(&SystemRandom::new(), format!("{protected}.{payload}").as_bytes()).unwrap(),
    );
    let jws = json!({"protected": protected, "payload": payload, "signature": signature, "header": {"x5c": x5c}});
    let signer = Signer::notation(&root.pem(), &[case.identity.into()]).unwrap();
    (signer, evidence(Form::Notation, "application/jose+json", jws))
}

fn verify(change: impl FnOnce(&mut Case)) -> Result<Option<SystemTime>, Rejection> {
    let (signer, evidence) = signed(change);
    signer.verify(&evidence, IMAGE, now())
}

fn expire(case: &mut Case, year: i32) {
    case.protected[EXPIRY] = json!(format!("{year}-01-01T00:00:00Z"));
    case.protected["crit"] = json!([SCHEME, EXPIRY]);
}

#[test]
fn a_result_holds_until_the_first_thing_expires() {
    assert_eq!(verify(|_| ()), Ok(Some(year(2040))));
    assert_eq!(verify(|it| it.root.not_after = date_time_ymd(2030, 1, 1)), Ok(Some(year(2030))));
    assert_eq!(verify(|it| expire(it, 2027)), Ok(Some(year(2027))));
    assert_eq!(verify(|it| expire(it, 2026)), Err(Expired));
    assert_eq!(verify(|it| it.root.not_after = date_time_ymd(2025, 1, 1)), Err(CertificateExpired));
    assert_eq!(verify(|it| it.leaf.not_after = date_time_ymd(2025, 1, 1)), Err(CertificateExpired));
    assert_eq!(
        verify(|it| it.intermediate.not_before = date_time_ymd(2027, 1, 1)),
        Err(CertificateNotYetValid)
    );
}

#[test]
fn certificates_must_be_genuine_and_fit() {
    assert_eq!(verify(|it| it.forged = true), Err(UntrustedCertificate));
    assert!(verify(|it| it.leaf.extended_key_usages = vec![Eku::CodeSigning]).is_ok());
    let unfit: [fn(&mut Case); 8] = [
        |it| it.root.is_ca = IsCa::ExplicitNoCa,
        |it| it.root.is_ca = IsCa::Ca(BasicConstraints::Constrained(0)),
        |it| it.intermediate.key_usages = vec![Usage::CrlSign],
        |it| it.leaf.is_ca = IsCa::Ca(BasicConstraints::Unconstrained),
        |it| it.leaf.key_usages.clear(),
        |it| it.leaf.key_usages.push(Usage::KeyEncipherment),
        |it| it.leaf.extended_key_usages = vec![Eku::ServerAuth],
        |it| it.leaf.extended_key_usages = vec![Eku::CodeSigning, Eku::ClientAuth],
    ];
    for (index, change) in unfit.into_iter().enumerate() {
        let result = verify(change);
        assert!(matches!(result, Err(UnfitCertificate(_))), "case {index}: {result:?}");
    }
}

#[test]
fn headers_are_checked_and_other_forms_named() {
    let with = |name: &str, value: Value| verify(|it| it.protected[name] = value).unwrap_err();
    assert_eq!(with("crit", json!([SCHEME, "x"])), Unsupported::CriticalHeader.into());
    assert_eq!(
        with(SCHEME, json!("notary.x509.signingAuthority")),
        Unsupported::SigningAuthority.into()
    );
    let uncritical = (EXPIRY, json!("2030-01-01T00:00:00Z"));
    for (name, value) in
        [("crit", json!([])), ("alg", json!("none")), ("cty", json!("x")), uncritical]
    {
        assert!(matches!(with(name, value), Malformed(_)), "{name}");
    }
    let cose = evidence(Form::Notation, "application/cose", "");
    assert_eq!(signed(|_| ()).0.verify(&cose, IMAGE, now()), Err(Unsupported::Cose.into()));
}

#[test]
fn identities_are_those_of_the_leaf() {
    assert!(verify(|it| it.identity = r"x509.subject:CN=leaf,O=Shop\, Inc.,S=WA,C=US").is_ok());
    assert_eq!(
        verify(|it| it.identity = r"x509.subject: CN=root, O=Shop\, Inc., ST=WA, C=US"),
        Err(WrongIdentity)
    );
    assert_eq!(verify(|it| it.identity = "x509.subject: C=US, ST=WA, O=Shop"), Err(WrongIdentity));

    let pem = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    let good = "x509.subject: C=US, ST=WA, O=Shop";
    for bad in [&[][..], &["*", good], &["C=US, ST=WA, O=Shop"], &["x509.subject: C=US, O=Shop"]] {
        assert!(
            Signer::notation(&pem, &bad.iter().map(|&it| it.into()).collect::<Vec<_>>()).is_err(),
            "{bad:?}"
        );
    }
    assert!(Signer::notation("", &[good.into()]).is_err());
}
