//! Notation envelopes under a root, an intermediate and a leaf, each case with one thing changed.

use coset::CborSerializable;
use coset::cbor::Value as Cbor;
use rcgen::{
    BasicConstraints, CustomExtension, DistinguishedName, DnType, GeneralSubtree, IsCa,
    NameConstraints, date_time_ymd,
};
use rcgen::{ExtendedKeyUsagePurpose as Eku, KeyUsagePurpose as Usage};
use serde_json::{Value, json};
use usher_signatures::Rejection::*;
use usher_signatures::{Form, NotationTrust, Signer, Unsupported};

use crate::mint::notation::{Case, EXPIRY, SCHEME, signed, verify};
use crate::mint::{der, oid};
use crate::{COSE, IMAGE, OTHER, binary_evidence, now, year};

#[test]
fn a_result_holds_until_the_first_thing_expires() {
    assert_eq!(verify(|_| ()), Ok(Some(year(2040))));
    assert_eq!(verify(|it| it.root.not_after = date_time_ymd(2030, 1, 1)), Ok(Some(year(2030))));
    assert_eq!(verify(|it| it.expire(2027)), Ok(Some(year(2027))));
    assert_eq!(verify(|it| it.expire(2026)), Err(Expired));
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
    let unfit: [fn(&mut Case); 10] = [
        |it| it.root.is_ca = IsCa::ExplicitNoCa,
        |it| it.root.is_ca = IsCa::Ca(BasicConstraints::Constrained(0)),
        |it| it.intermediate.key_usages = vec![Usage::CrlSign],
        |it| it.leaf.is_ca = IsCa::Ca(BasicConstraints::Unconstrained),
        |it| it.leaf.key_usages.clear(),
        |it| it.leaf.key_usages.push(Usage::KeyEncipherment),
        |it| it.leaf.extended_key_usages = vec![Eku::ServerAuth],
        |it| it.leaf.extended_key_usages = vec![Eku::Any],
        |it| it.leaf.extended_key_usages = vec![Eku::TimeStamping],
        |it| it.leaf.extended_key_usages = vec![Eku::CodeSigning, Eku::ClientAuth],
    ];
    for (index, change) in unfit.into_iter().enumerate() {
        let result = verify(change);
        assert!(matches!(result, Err(UnfitCertificate(_))), "case {index}: {result:?}");
    }
}

#[test]
fn headers_are_checked() {
    let with = |name: &str, value: Value| verify(|it| it.protected[name] = value).unwrap_err();
    assert_eq!(with("crit", json!([SCHEME, "x"])), Unsupported::CriticalHeader.into());
    let uncritical = (EXPIRY, json!("2030-01-01T00:00:00Z"));
    for (name, value) in
        [("crit", json!([])), ("alg", json!("none")), ("cty", json!("x")), uncritical]
    {
        assert!(matches!(with(name, value), Malformed(_)), "{name}");
    }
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
        let identities: Vec<_> = bad.iter().map(|&it| it.into()).collect();
        let trust = NotationTrust {
            certificates: Some(&pem),
            identities: &identities,
            ..Default::default()
        };
        assert!(Signer::notation(&trust).is_err(), "{bad:?}");
    }
}

fn critical_policies() -> CustomExtension {
    let policy = der(0x30, &[&oid("2.23.140.1.4.1")]);
    let mut extension = CustomExtension::from_oid_content(&[2, 5, 29, 32], der(0x30, &[&policy]));
    extension.set_criticality(true);
    extension
}

fn names_in_the_us() -> NameConstraints {
    let mut name = DistinguishedName::new();
    name.push(DnType::CountryName, "US");
    NameConstraints {
        permitted_subtrees: vec![GeneralSubtree::DirectoryName(name)],
        excluded_subtrees: vec![],
    }
}

#[test]
fn the_rules_of_tls_do_not_apply() {
    const DOCUMENT_SIGNING: [u64; 9] = [1, 3, 6, 1, 5, 5, 7, 3, 36];
    let allowed: [fn(&mut Case); 5] = [
        |it| it.leaf.extended_key_usages = vec![Eku::Other(DOCUMENT_SIGNING.into())],
        |it| it.intermediate.extended_key_usages = vec![Eku::Any],
        |it| it.intermediate.name_constraints = Some(names_in_the_us()),
        |it| it.leaf.custom_extensions.push(critical_policies()),
        |it| it.intermediate.custom_extensions.push(critical_policies()),
    ];
    for (index, change) in allowed.into_iter().enumerate() {
        assert_eq!(verify(change), Ok(Some(year(2040))), "case {index}");
    }
}

#[test]
fn a_chain_needs_every_link_and_may_have_spare_certificates() {
    let with_chain = |change: fn(&mut Vec<Value>)| {
        let (signer, mut evidence) = signed(|_| ());
        let mut jws: Value = serde_json::from_slice(&evidence.content).unwrap();
        change(jws["header"]["x5c"].as_array_mut().unwrap());
        evidence.content = jws.to_string().into_bytes();
        signer.verify(&evidence, IMAGE, now()).map(drop)
    };
    assert_eq!(with_chain(|it| drop(it.remove(1))), Err(UntrustedCertificate));
    assert_eq!(with_chain(|it| drop(it.remove(2))), Err(UntrustedCertificate));
    assert_eq!(with_chain(|it| it.insert(1, it[1].clone())), Ok(()));
}

#[test]
fn cose_envelopes_follow_the_same_rules() {
    let cose = |change: fn(&mut Case)| {
        verify(|it| {
            it.cose = true;
            change(it);
        })
    };
    assert_eq!(cose(|_| ()), Ok(Some(year(2040))));
    assert_eq!(cose(|it| it.expire(2027)), Ok(Some(year(2027))));
    assert_eq!(cose(|it| it.expire(2026)), Err(Expired));
    assert_eq!(cose(|it| it.forged = true), Err(UntrustedCertificate));
    assert_eq!(
        cose(|it| it.protected["crit"] = json!([SCHEME, "x"])),
        Err(Unsupported::CriticalHeader.into())
    );
    assert_eq!(
        cose(|it| it.protected["io.cncf.notary.verificationPlugin"] = json!("x")),
        Err(Unsupported::CriticalHeader.into())
    );
    let (signer, evidence) = signed(|it| it.cose = true);
    assert_eq!(signer.verify(&evidence, OTHER, now()), Err(OtherImage));
}

#[test]
fn nested_cose_countersignatures_do_not_overflow_the_stack() {
    let empty = || Cbor::Bytes(Vec::new());
    let mut header = Vec::new();
    for _ in 0..10_000 {
        let countersignature = Cbor::Array(vec![header.into(), Cbor::Map(vec![]), empty()]);
        header = Cbor::Map(vec![(7.into(), countersignature)]).to_vec().unwrap();
    }
    let message = Cbor::Array(vec![header.into(), Cbor::Map(vec![]), empty(), empty()]);
    let content = Cbor::Tag(18, message.into()).to_vec().unwrap();
    let result =
        signed(|_| ()).0.verify(&binary_evidence(Form::Notation, COSE, content), IMAGE, now());
    assert_eq!(result, Err(Malformed("not a COSE envelope")));
}
