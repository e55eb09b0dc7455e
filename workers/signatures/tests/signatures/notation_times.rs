//! Notation signatures that outlive their certificates: by a timestamp, or by a signing authority.

use std::time::SystemTime;

use rcgen::{CertificateParams, date_time_ymd};
use serde_json::json;
use usher_signatures::Rejection::{self, *};

use crate::mint::new_key;
use crate::mint::notation::{Case, SCHEME, verify};
use crate::mint::timestamp::{Authority, Stamp, TIME_STAMPING, extended_key_usage};
use crate::year;

type Outcome = Result<Option<SystemTime>, Rejection>;

/// A signature with a trusted timestamp, whose certificate was valid from June 2023 to June 2024.
fn expired(change: impl FnOnce(&mut Case)) -> Outcome {
    verify(|it| {
        it.leaf.not_before = date_time_ymd(2023, 6, 1);
        it.leaf.not_after = date_time_ymd(2024, 6, 1);
        it.add_timestamp();
        change(it);
    })
}

#[test]
fn a_timestamp_outlives_the_certificate_but_not_the_signature() {
    assert_eq!(expired(|_| ()), Ok(None));
    assert_eq!(expired(|it| it.cose = true), Ok(None));
    assert_eq!(expired(|it| it.expire(2027)), Ok(Some(year(2027))));
    assert_eq!(expired(|it| it.expire(2025)), Err(Expired));
    assert_eq!(expired(|it| it.stamp = None), Err(CertificateExpired));
    assert_eq!(expired(|it| it.timestamp_roots = None), Err(CertificateExpiredWithTimestamp));
}

#[test]
fn before_expiry_a_timestamp_is_needed_only_if_required() {
    for (requires_timestamp, absent, bad) in [
        (false, Ok(Some(year(2040))), Ok(Some(year(2040)))),
        (true, Err(NoTimestamp), Err(BadTimestamp("it is for another signature"))),
    ] {
        let current = |change: fn(&mut Case)| {
            verify(|it| {
                it.add_timestamp();
                it.requires_timestamp = requires_timestamp;
                change(it);
            })
        };
        assert_eq!(current(|_| ()), Ok(None));
        assert_eq!(current(|it| it.stamp = None), absent);
        assert_eq!(current(|it| it.stamps_another_signature = true), bad);
    }
}

#[test]
fn the_time_must_fit_with_its_whole_accuracy() {
    const BASELINE: &str = "0.4.0.2023.1.1";
    const TWO_SECONDS: &[u8] = &[2, 1, 2];
    const HALF_A_SECOND: &[u8] = &[0x80, 2, 1, 244];
    for (time, policy, accuracy, fits) in [
        ("2024-06-01T00:00:00Z", "1.2.3.4", &[][..], true),
        ("2024-06-01T00:00:00.001Z", "1.2.3.4", &[], false),
        ("2024-06-01T00:00:00Z", BASELINE, &[], false),
        ("2024-05-31T23:59:58Z", "1.2.3.4", TWO_SECONDS, true),
        ("2024-05-31T23:59:59Z", "1.2.3.4", TWO_SECONDS, false),
        ("2023-06-01T00:00:00.5Z", "1.2.3.4", HALF_A_SECOND, true),
        ("2023-06-01T00:00:00.4Z", "1.2.3.4", HALF_A_SECOND, false),
    ] {
        let stamp = Stamp { time: time.parse().unwrap(), policy, accuracy, forged_time: None };
        let expected = if fits { Ok(None) } else { Err(SignedOutsideValidity) };
        assert_eq!(expired(|it| it.stamp = Some(stamp)), expected, "{time} {accuracy:?}");
    }
}

#[test]
fn a_timestamp_must_be_genuine() {
    let damaged = Err(BadTimestamp("its signature does not match its content"));
    assert_eq!(expired(|it| it.timestamp_authority.key = new_key()), damaged);
    let backdated =
        Stamp { forged_time: "2024-01-01T00:00:00Z".parse().ok(), ..Stamp::at(1_750_000_000) };
    assert_eq!(expired(|it| it.stamp = Some(backdated)), damaged);
    assert_eq!(
        expired(|it| it.timestamp_authority = Authority::new(|_| ())),
        Err(BadTimestamp("its authority does not chain to a trusted root"))
    );
}

#[test]
fn a_timestamp_authority_must_have_been_fit_at_the_time() {
    let with_leaf = |change: fn(&mut CertificateParams)| {
        expired(|it| {
            it.timestamp_authority = Authority::new(change);
            it.add_timestamp();
        })
    };
    assert_eq!(with_leaf(|it| it.not_after = date_time_ymd(2025, 1, 1)), Ok(None));
    assert_eq!(
        with_leaf(|it| it.not_after = date_time_ymd(2023, 1, 1)),
        Err(BadTimestamp("its authority's certificate was not valid at the time"))
    );
    const CODE_SIGNING: &str = "1.3.6.1.5.5.7.3.3";
    let unfit: [fn(&mut CertificateParams); 4] = [
        |it| it.custom_extensions.clear(),
        |it| it.custom_extensions = extended_key_usage(&[TIME_STAMPING], false),
        |it| it.custom_extensions = extended_key_usage(&[CODE_SIGNING], true),
        |it| it.custom_extensions = extended_key_usage(&[TIME_STAMPING, CODE_SIGNING], true),
    ];
    for change in unfit {
        assert_eq!(
            with_leaf(change),
            Err(BadTimestamp("its authority's certificates are not fit for timestamps"))
        );
    }
}

#[test]
fn a_signing_authority_is_believed_about_the_time() {
    let signed_in = |year, change: fn(&mut Case)| {
        expired(|it| {
            it.stamp = None;
            it.sign_as_authority(year);
            change(it);
        })
    };
    assert_eq!(signed_in(2024, |_| ()), Ok(None));
    assert_eq!(signed_in(2024, |it| it.cose = true), Ok(None));
    assert_eq!(signed_in(2024, |it| it.requires_timestamp = true), Ok(None));
    assert_eq!(signed_in(2024, |it| it.expire(2050)), Ok(Some(year(2050))));
    assert_eq!(signed_in(2023, |_| ()), Err(SignedOutsideValidity));
    assert_eq!(signed_in(2025, |_| ()), Err(SignedOutsideValidity));
    assert_eq!(signed_in(2024, |it| it.root_is_signing_authority = false), Err(NoSigningAuthority));
    assert_eq!(
        signed_in(2024, |it| it.protected["crit"] = json!([SCHEME])),
        Err(Malformed("crit does not match the headers"))
    );
}
