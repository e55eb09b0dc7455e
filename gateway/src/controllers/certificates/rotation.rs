//! The next step for the certificates. Each step waits until the last has reached everyone:
//! trust both CAs, then switch the leaf, then drop the old CA.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use crate::{cluster::secret::Certificates, pki::Identity};

#[derive(Clone, Copy)]
pub(crate) struct Lifetimes {
    pub(crate) authority: Duration,
    pub(crate) leaf: Duration,
    /// How long API servers are given to take up a new CA. They acknowledge nothing.
    pub(crate) settle: Duration,
}

pub(super) struct Facts<'a> {
    pub(super) now: SystemTime,
    pub(super) lifetimes: Lifetimes,
    pub(super) names: &'a [String],
    /// For how long every replica and the webhook configurations have had what is stored.
    pub(super) in_effect: Option<Duration>,
    /// The CA bundles in the stored webhooks.
    pub(super) published: &'a [String],
    /// Whether any replica has a certificate in use.
    pub(super) anyone_serving: bool,
}

/// The first certificates, for a Secret that is new or lost. `published` is what callers trust now,
/// and stays trusted for a while.
pub(super) fn first(published: &str, facts: &Facts<'_>) -> Result<Certificates> {
    let signer = Identity::authority(facts.now, facts.now + facts.lifetimes.authority)?;
    let fresh =
        Certificates { trusted: format!("{published}{}", signer.chain), signer, leaf: None };
    Ok(next(&fresh, facts)?.unwrap_or(fresh))
}

pub(super) fn next(stored: &Certificates, facts: &Facts<'_>) -> Result<Option<Certificates>> {
    let Facts { now, lifetimes, names, .. } = *facts;
    let left = |identity: &Identity| {
        identity.expiry().map(|expiry| expiry.duration_since(now).unwrap_or_default())
    };
    let settled = facts.in_effect.is_some_and(|time| time >= lifetimes.settle);
    let signer_left = left(&stored.signer)?;
    let with_new_leaf = || {
        let leaf = stored.signer.issue(names, now, now + lifetimes.leaf.min(signer_left))?;
        Ok(Some(Certificates { leaf: Some(leaf), ..stored.clone() }))
    };
    let with_new_signer = |trusted: &str, leaf: Option<Identity>| {
        let signer = Identity::authority(now, now + lifetimes.authority)?;
        Ok(Some(Certificates { trusted: format!("{trusted}{}", signer.chain), signer, leaf }))
    };
    if signer_left.is_zero() {
        return with_new_signer("", None);
    }
    let Some(leaf) = stored.leaf.as_ref().filter(|leaf| leaf.is_issued_by(&stored.signer)) else {
        let is_trusted =
            facts.published.iter().all(|bundle| bundle.contains(stored.signer.chain.trim()));
        let may_switch = match stored.leaf.as_ref().map(left).transpose()? {
            Some(Duration::ZERO) => true,
            // A replica that never answers must not hold the switch up until the old leaf has expired.
            Some(left) => {
                is_trusted && (settled || left <= lifetimes.settle || !facts.anyone_serving)
            }
            None => {
                !facts.anyone_serving
                    || (is_trusted && (settled || stored.trusted == stored.signer.chain))
            }
        };
        return if may_switch { with_new_leaf() } else { Ok(None) };
    };
    let leaf_left = left(leaf)?;
    if (leaf_left < lifetimes.leaf / 3 && leaf_left < signer_left) || !leaf.covers(names) {
        with_new_leaf()
    } else if stored.trusted != stored.signer.chain && settled {
        Ok(Some(Certificates { trusted: stored.signer.chain.clone(), ..stored.clone() }))
    } else if signer_left < lifetimes.authority / 3 {
        // The old CA's key goes now. Its last leaf lasts as long as it does, in case the webhooks
        // cannot be given the new CA for a while.
        let last_leaf = stored.signer.issue(names, now, now + signer_left)?;
        with_new_signer(&stored.signer.chain, Some(last_leaf))
    } else {
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    /// Callers and replicas each take up a change some days late, as `seed` has it.
    fn simulate(seed: u64, lifetimes: Lifetimes) {
        let mut random = fastrand::Rng::with_seed(seed);
        let names = ["usher.svc".to_owned()];
        let start = SystemTime::now();
        let facts = |day: u32, in_effect, anyone_serving| Facts {
            now: start + day * DAY,
            lifetimes,
            names: &names,
            in_effect,
            anyone_serving,
            published: &[],
        };
        let mut stored = first("", &facts(0, None, false)).unwrap();
        let mut callers = stored.clone();
        let mut replica = stored.clone();
        let mut since = None;
        let mut rotations = 0;
        for day in 1..700 {
            for follower in [&mut callers, &mut replica].into_iter().filter(|_| random.bool()) {
                follower.clone_from(&stored);
            }
            since = (callers == stored && replica == stored).then(|| since.unwrap_or(day));
            if let Some(changed) =
                next(&stored, &facts(day, since.map(|since| (day - since) * DAY), true)).unwrap()
            {
                rotations += usize::from(changed.signer != stored.signer);
                stored = changed;
                since = None;
            }
            let leaf = replica.leaf.as_ref().unwrap();
            let mut trusted = callers
                .trusted
                .split_inclusive("-----END CERTIFICATE-----\n")
                .map(|pem| Identity { chain: pem.into(), key: String::new() });
            let authority = trusted
                .find(|authority| leaf.is_issued_by(authority))
                .unwrap_or_else(|| panic!("untrusted on day {day}"));
            assert!(
                start + day * DAY < leaf.expiry().unwrap()
                    && leaf.expiry().unwrap() <= authority.expiry().unwrap(),
                "day {day}"
            );
        }
        assert_eq!(rotations, 3);
    }

    #[test]
    fn while_the_webhooks_cannot_be_written_the_old_ca_serves_to_its_last_day() {
        let names = ["usher.svc".to_owned()];
        let start = SystemTime::now();
        let lifetimes = Lifetimes { authority: 300 * DAY, leaf: 30 * DAY, settle: DAY };
        let mut facts = Facts {
            now: start,
            lifetimes,
            names: &names,
            in_effect: None,
            published: &[],
            anyone_serving: false,
        };
        let mut stored = first("", &facts).unwrap();
        let old = stored.signer.clone();
        let published = [stored.trusted.clone()];
        facts.published = &published;
        for day in 1..300 {
            facts.now = start + day * DAY;
            facts.anyone_serving = day % 2 == 0;
            stored = next(&stored, &facts).unwrap().unwrap_or(stored);
            let leaf = stored.leaf.as_ref().unwrap();
            assert!(leaf.is_issued_by(&old) && facts.now < leaf.expiry().unwrap(), "day {day}");
        }
    }

    #[test]
    fn the_leaf_in_use_is_always_valid_and_trusted() {
        for (seed, leaf) in [(1, 60), (2, 300), (3, 900)] {
            simulate(seed, Lifetimes { authority: 300 * DAY, leaf: leaf * DAY, settle: DAY });
        }
    }
}
