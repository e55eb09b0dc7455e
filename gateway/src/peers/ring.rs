//! Rendezvous hashing: every replica ranks the workers for a key in the same order, and a worker
//! that joins or leaves moves only its own share of the keys.

/// The highest score owns the key. Spelt out, since replicas of different releases must agree.
pub(crate) fn score(worker: &str, key: &str) -> u64 {
    let fnv = |text: &str| {
        text.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
        })
    };
    mix(mix(fnv(worker)) ^ fnv(key))
}

/// SplitMix64's finaliser. FNV alone leaves similar names with similar scores.
fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS_EACH: usize = 1000;

    #[test]
    fn keys_spread_evenly_and_few_move() {
        for size in [3, 4, 7, 16, 50] {
            let mut random = fastrand::Rng::with_seed(size as u64);
            let workers: Vec<String> =
                (0..size).map(|_| format!("usher-{:06x}", random.u32(..1 << 24))).collect();
            let mut owned = vec![0_usize; size];
            let mut moved = 0_usize;
            for key in (0..size * KEYS_EACH).map(|key| format!("shop/{key}")) {
                let owner = |count: usize| {
                    (0..count).max_by_key(|worker| score(&workers[*worker], &key)).unwrap()
                };
                let with_last = owner(size);
                let without = owner(size - 1);
                owned[with_last] += 1;
                moved += usize::from(with_last != without);
                assert!(
                    with_last == without || with_last == size - 1,
                    "{key} moved between workers that stayed"
                );
            }
            assert!(
                owned
                    .iter()
                    .chain([&moved])
                    .all(|keys| keys.abs_diff(KEYS_EACH) < KEYS_EACH * 15 / 100),
                "{owned:?} {moved}"
            );
        }
    }
}
