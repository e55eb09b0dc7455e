//! Damaged evidence never panics, and passes only if what was signed is untouched.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use fastrand::Rng;
use serde_json::Value;
use usher_signatures::{Evidence, Form, Rejection, Signer, Subject};

use crate::{BUNDLE, IMAGE, OTHER, cosign, evidence, keyless, notation, now};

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
    let json: Value = serde_json::from_str(&String::from_utf8_lossy(&evidence.content)).unwrap();
    format!("{}{}{}", json["dsseEnvelope"]["payload"], json["protected"], json["payload"])
        .into_bytes()
}

fn mutate(signer: &Signer, original: &Evidence, digest: &str, rounds: u64) {
    let intact = signer.verify(original, digest, now());
    assert!(matches!(intact, Ok(_) | Err(Rejection::Attestation)));
    for seed in 0..rounds {
        let mut rng = Rng::with_seed(seed);
        let mut damaged = original.clone();
        if rng.bool() {
            damage(&mut damaged.content, &mut rng);
        } else {
            let mut json = serde_json::from_slice(&damaged.content).unwrap();
            damage_within(&mut json, &mut rng);
            damaged.content = json.to_string().into_bytes();
        }
        let result = signer.verify(&damaged, digest, now());
        if result.is_ok() || result == intact {
            assert_eq!(
                (&result, signed_part(&damaged)),
                (&intact, signed_part(original)),
                "seed {seed}"
            );
        }
        assert!(signer.verify(&damaged, OTHER, now()).is_err(), "seed {seed}");
    }
}

#[test]
fn damaged_key_signatures() {
    for case in cosign::recorded() {
        mutate(&Signer::cosign_key(&case.key).unwrap(), &case.evidence, &case.digest, 200);
    }
}

#[test]
fn damaged_notation_signatures() {
    let (signer, evidence) = notation::signed(|_| ());
    mutate(&signer, &evidence, IMAGE, 2000);
}

#[test]
fn damaged_keyless_bundles() {
    let Some((bundle, root)) = keyless::sample("damaged_keyless_bundles") else { return };
    let signer = Signer::cosign_keyless(
        keyless::ISSUER,
        Subject::Exact(keyless::SUBJECT),
        &root.to_string(),
    )
    .unwrap();
    mutate(&signer, &evidence(Form::CosignBundle, BUNDLE, bundle), keyless::DIGEST, 600);
}
