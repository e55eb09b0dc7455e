//! Keyless signatures and attestations under the tests' own Sigstore. Each rule is tried in every
//! form, since the library checks some forms and this crate checks the others.

use rcgen::SanType;
use serde_json::{Value, json};
use usher_signatures::Rejection::{self, *};
use usher_signatures::{Authority, Form, Signer, SigstoreRoot, Subject};

use crate::cosign::{recorded, recorded_attestations};
use crate::mint::cosign::{
    CHAIN, EMAIL, Fault, KEYLESS_FORMS, LOG_ENTRY, Signing, Sigstore, check, signer,
};
use crate::mint::encode;
use crate::now;

/// Asserts the outcome in every form, for a change to the signing and a change to the root.
#[track_caller]
fn assert_all(
    subject: &str,
    change: impl Fn(&mut Signing),
    change_root: impl Fn(&mut Value),
    expected: Result<(), Rejection>,
) {
    let sigstore = Sigstore::new();
    let mut root = sigstore.root();
    change_root(&mut root);
    let signer = signer(subject, &root);
    for form in KEYLESS_FORMS {
        assert_eq!(check(&signer, form, &sigstore.sign(form, &change)), expected, "{form:?}");
    }
}

#[track_caller]
fn assert_signing(change: impl Fn(&mut Signing), expected: Result<(), Rejection>) {
    assert_all(EMAIL, change, |_| (), expected);
}

#[test]
fn an_email_a_uri_and_a_username_are_identities() {
    const URI: &str = "https://ci.invalid/a@main";
    const USERNAME: &str = "ada!oidc.local";
    let other_name =
        |last| SanType::OtherName((vec![1, 3, 6, 1, 4, 1, 57264, 1, last], USERNAME.into()));
    assert_signing(|_| (), Ok(()));
    assert_all(URI, |it| it.name = SanType::URI(URI.try_into().unwrap()), |_| (), Ok(()));
    assert_all(USERNAME, |it| it.name = other_name(7), |_| (), Ok(()));
    assert_all(USERNAME, |it| it.name = other_name(6), |_| (), Err(WrongIdentity));
    assert_all("bob@example.com", |_| (), |_| (), Err(WrongIdentity));

    let sigstore = Sigstore::new();
    let root = SigstoreRoot::from_json(&sigstore.root().to_string()).unwrap();
    let signer =
        Signer::cosign_keyless("https://other.invalid", Subject::Exact(EMAIL), &root).unwrap();
    for form in KEYLESS_FORMS {
        assert_eq!(check(&signer, form, &sigstore.sign(form, |_| ())), Err(WrongIssuer));
    }
}

#[test]
fn every_trusted_time_must_be_within_the_certificates_validity() {
    assert_signing(|it| it.stamped_after = None, Ok(()));
    assert_signing(|it| it.logged_after = 3600, Err(LoggedAfterExpiry));
    assert_signing(|it| it.logged_after = -1, Err(LoggedBeforeValidity));
    assert_signing(|it| it.stamped_after = Some(3600), Err(LoggedAfterExpiry));
}

#[test]
fn an_sct_is_needed_if_the_root_has_ct_logs() {
    assert_signing(|it| it.with_sct = false, Err(NoSct));
    assert_all(EMAIL, |it| it.with_sct = false, |root| root["ctlogs"] = json!([]), Ok(()));
    let other_key = Sigstore::new().root()["ctlogs"][0]["publicKey"].take();
    let swap_key = |root: &mut Value| root["ctlogs"][0]["publicKey"] = other_key.clone();
    assert_all(EMAIL, |_| (), swap_key, Err(NotInRoot(Authority::CertificateLog)));
}

#[test]
fn the_service_that_the_root_lacks_is_named() {
    let other = Sigstore::new().root();
    for (list, period, expected) in [
        ("tlogs", "/0/publicKey/validFor", Err(NotInRoot(Authority::TransparencyLog))),
        ("ctlogs", "/0/publicKey/validFor", Err(NotInRoot(Authority::CertificateLog))),
        ("certificateAuthorities", "/0/validFor", Err(NotInRoot(Authority::Certificate))),
        // The log's time serves instead.
        ("timestampAuthorities", "/0/validFor", Ok(())),
    ] {
        assert_all(EMAIL, |_| (), |root| root[list] = other[list].clone(), expected.clone());
        let retire = |root: &mut Value| {
            root[list].pointer_mut(period).unwrap()["end"] = json!("2023-01-01T00:00:00Z")
        };
        assert_all(EMAIL, |_| (), retire, expected);
    }
}

#[test]
fn the_signature_and_the_log_entry_must_belong_to_the_certificate() {
    assert_signing(|it| it.fault = Some(Fault::SignedByAnotherKey), Err(Damaged));
    for fault in [
        Fault::LoggedAnotherPayload,
        Fault::LoggedAnotherSignature,
        Fault::LoggedAnotherCertificate,
    ] {
        assert_signing(|it| it.fault = Some(fault), Err(OtherLogEntry));
    }
}

#[test]
fn the_log_must_have_signed_its_promise_and_its_proof() {
    let sigstore = Sigstore::new();
    let signer = sigstore.signer();
    for form in KEYLESS_FORMS {
        let original = sigstore.sign(form, |_| ());
        if form.0 != Form::CosignBundle {
            let mut layer = original;
            let entry = layer.annotations.get_mut(LOG_ENTRY).unwrap();
            *entry = entry.replace("1704067260", "1704067261");
            assert_eq!(check(&signer, form, &layer), Err(Unlogged), "{form:?}");
            continue;
        }
        let bundle: Value = serde_json::from_slice(&original.content).unwrap();
        let other: Value = serde_json::from_slice(&sigstore.sign(form, |_| ()).content).unwrap();
        let entry = "/verificationMaterial/tlogEntries/0";
        let checkpoint =
            bundle.pointer(&format!("{entry}/inclusionProof/checkpoint/envelope")).unwrap();
        for (field, value) in [
            ("integratedTime", json!("1704067261")),
            ("inclusionPromise/signedEntryTimestamp", encode("forged").into()),
            ("inclusionProof", other.pointer(entry).unwrap()["inclusionProof"].clone()),
            (
                "inclusionProof/checkpoint/envelope",
                checkpoint.as_str().unwrap().replace(" - 1", " - 2").into(),
            ),
        ] {
            let mut bundle = bundle.clone();
            *bundle.pointer_mut(&format!("{entry}/{field}")).unwrap() = value;
            let mut changed = original.clone();
            changed.content = bundle.to_string().into_bytes();
            assert_eq!(check(&signer, form, &changed), Err(Unlogged), "{field} in {form:?}");
        }
    }
}

#[test]
fn a_legacy_chain_supplies_an_intermediate_that_the_root_lacks() {
    let sigstore = Sigstore::new();
    let mut root = sigstore.root();
    root["certificateAuthorities"][0]["certChain"]["certificates"]
        .as_array_mut()
        .unwrap()
        .remove(0);
    let signer = signer(EMAIL, &root);
    for form in KEYLESS_FORMS.into_iter().filter(|it| it.0 != Form::CosignBundle) {
        let mut layer = sigstore.sign(form, |_| ());
        assert_eq!(check(&signer, form, &layer), Ok(()), "{form:?}");
        layer.annotations.remove(CHAIN);
        assert_eq!(check(&signer, form, &layer), Err(NotInRoot(Authority::Certificate)));
    }
}

#[test]
fn evidence_signed_with_a_key_is_named() {
    let signer = Sigstore::new().signer();
    for case in recorded() {
        assert_eq!(signer.verify(&case.evidence, &case.digest, now()), Err(NotKeyless));
    }
    for case in recorded_attestations() {
        assert_eq!(signer.attested(&case.evidence, &case.digest), Err(NotKeyless));
    }
}
