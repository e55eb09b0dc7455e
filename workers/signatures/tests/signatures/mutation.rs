//! Damaged evidence never panics, and passes only if what was signed is untouched.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use coset::{CoseSign1, TaggedCborSerializable};
use fastrand::Rng;
use serde_json::Value;
use sigstore_verify::types::DerCertificate;
use usher_signatures::{Evidence, Form, Rejection, Signer, Subject, claimed_predicate_type};

use crate::mint::cosign::{KEYLESS_FORMS, Sigstore};
use crate::mint::notation;
use crate::{
    BUNDLE, COSE, IMAGE, OTHER, cosign, evidence, keyless_samples, notation_samples, now, samples,
};

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(..bytes.len());
    match rng.u8(..8) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, rng.u8(..)),
        2 => drop(bytes.remove(at)),
        _ => bytes[at] ^= 1 << rng.u8(..8),
    }
}

/// Damages one value beneath its base64, to reach the parsers behind the JSON.
fn damage_within(value: &mut Value, rng: &mut Rng) {
    match value {
        Value::Object(map) if !map.is_empty() => {
            damage_within(rng.choice(map.values_mut()).unwrap(), rng)
        }
        Value::Array(list) if !list.is_empty() => {
            damage_within(rng.choice(list.iter_mut()).unwrap(), rng)
        }
        Value::String(text) if !text.is_empty() => {
            for engine in [BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD] {
                if let Ok(mut bytes) = engine.decode(&*text) {
                    damage(&mut bytes, rng);
                    *text = engine.encode(bytes);
                    return;
                }
            }
            text.pop();
        }
        other => *other = Value::Null,
    }
}

fn signed_part(evidence: &Evidence) -> Vec<u8> {
    if evidence.form == Form::CosignLegacy {
        return evidence.content.clone();
    }
    if evidence.media_type == COSE {
        return CoseSign1::from_tagged_slice(&evidence.content).unwrap().tbs_data(&[]);
    }
    let json: Value = serde_json::from_str(&String::from_utf8_lossy(&evidence.content)).unwrap();
    format!("{}{}{}", json["dsseEnvelope"]["payload"], json["protected"], json["payload"])
        .into_bytes()
}

/// Damages JSON, PEM or other bytes, either as they are or beneath their encoding.
fn damage_document(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let certificate = DerCertificate::from_pem(&String::from_utf8_lossy(bytes));
    match (rng.bool(), serde_json::from_slice(bytes), certificate) {
        (true, Ok(mut json), _) => {
            damage_within(&mut json, rng);
            *bytes = json.to_string().into_bytes();
        }
        (true, _, Ok(certificate)) => {
            let mut der = certificate.into_bytes();
            damage(&mut der, rng);
            *bytes = DerCertificate::new(der).to_pem().into_bytes();
        }
        _ => damage(bytes, rng),
    }
}

fn damaged_copy(original: &Evidence, seed: u64) -> Evidence {
    let mut rng = Rng::with_seed(seed);
    let mut copy = original.clone();
    let annotations: Vec<_> = copy.annotations.values_mut().filter(|it| !it.is_empty()).collect();
    match rng.choice(annotations).filter(|_| rng.bool()) {
        Some(text) => {
            let mut bytes = text.clone().into_bytes();
            damage_document(&mut bytes, &mut rng);
            *text = String::from_utf8_lossy(&bytes).into();
        }
        None => damage_document(&mut copy.content, &mut rng),
    }
    copy
}

fn mutate(signer: &Signer, original: &Evidence, digest: &str, rounds: u64) {
    let intact = signer.verify(original, digest, now());
    let statement = signer.attested(original, digest);
    assert!(intact.is_ok() || intact == Err(Rejection::Attestation) && statement.is_ok());
    for seed in 0..rounds {
        let damaged = damaged_copy(original, seed);
        if let Ok(expiry) = signer.verify(&damaged, digest, now()) {
            assert_eq!(
                (Ok(expiry), signed_part(&damaged)),
                (intact.clone(), signed_part(original)),
                "seed {seed}"
            );
            assert!(signer.verify(&damaged, OTHER, now()).is_err(), "seed {seed}");
        }
        let claimed = claimed_predicate_type(&damaged);
        if let Ok(found) = signer.attested(&damaged, digest) {
            assert_eq!(claimed.as_ref(), Some(&found.predicate_type), "seed {seed}");
            assert_eq!(Ok(found), statement, "seed {seed}");
            assert!(signer.attested(&damaged, OTHER).is_err(), "seed {seed}");
        }
    }
}

#[test]
fn damaged_key_signatures_and_attestations() {
    for case in cosign::recorded().into_iter().chain(cosign::recorded_attestations()) {
        mutate(&Signer::cosign_key(&case.key).unwrap(), &case.evidence, &case.digest, 200);
    }
}

#[test]
fn damaged_notation_signatures() {
    let changes: [fn(&mut notation::Case); 3] =
        [|_| (), |it| it.sign_as_authority(2024), |it| it.require_timestamp()];
    for change in changes {
        for cose in [false, true] {
            let (signer, evidence) = notation::signed(|it| {
                it.cose = cose;
                change(it);
            });
            mutate(&signer, &evidence, IMAGE, 600);
        }
    }
}

#[test]
fn damaged_real_timestamps() {
    let Some(corpus) = samples::corpus("notation-go", "damaged_real_timestamps") else { return };
    let (signer, evidence) =
        notation_samples::timestamped(&corpus, "coseExpiredWithTimestamp", true, true);
    mutate(&signer, &evidence, notation_samples::ALPINE, 400);
}

#[test]
fn damaged_keyless_forms() {
    let sigstore = Sigstore::new();
    for form in KEYLESS_FORMS {
        mutate(&sigstore.signer(), &sigstore.sign(form, |_| ()), IMAGE, 300);
    }
}

#[test]
fn damaged_keyless_bundles() {
    use keyless_samples::{DIGEST, ISSUER, SUBJECT, parse, sample};
    let Some((bundle, root)) = sample("damaged_keyless_bundles") else { return };
    let signer = Signer::cosign_keyless(ISSUER, Subject::Exact(SUBJECT), &parse(&root)).unwrap();
    mutate(&signer, &evidence(Form::CosignBundle, BUNDLE, bundle), DIGEST, 400);
}
