//! Reserves the keys that a write takes, all or none.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::BoxFuture;
use usher_proto::{capacity::Reservation, policy::Action};

use super::Unique;
use crate::{
    admission::Finding,
    host::HostError,
    ledger::{Claim, HeldClaim, ReserveResult, Terms, keys::Holder, reservation_for},
    policy::{evaluator::Reserve, input::AsyncInput},
    runtime::TransientError,
};

/// How much of a key a message quotes: the longest host name.
const MAX_QUOTED_BYTES: usize = 253;

/// Keys that are to be reserved.
pub(super) struct Planned {
    unique: Arc<Unique>,
    /// The keys that are new to the object, by their hashes.
    keys: BTreeMap<String, String>,
    held: HeldClaim,
}

impl Reserve for Planned {
    fn reserve<'a>(
        &'a mut self,
        input: &'a AsyncInput,
        is_binding: bool,
    ) -> BoxFuture<'a, Option<Finding>> {
        Box::pin(async move { self.claim(input, is_binding).await.err() })
    }

    fn release(self: Box<Self>) {
        self.held.release();
    }
}

impl Planned {
    pub(super) fn new(unique: Arc<Unique>, keys: BTreeMap<String, String>) -> Self {
        Self { unique, keys, held: HeldClaim::default() }
    }

    async fn claim(&mut self, input: &AsyncInput, is_binding: bool) -> Result<(), Finding> {
        let space =
            Arc::new(self.unique.key_space(input.host.objects()).map_err(TransientError::from)?);
        let reservation = Reservation {
            keys: self.keys.keys().cloned().collect(),
            keys_hash: self.unique.hash.clone(),
            ..reservation_for(&input.review.attributes())
        };
        let claim = Claim {
            policy: input.policy.version(),
            terms: Terms::Keys(space.clone()),
            reservation,
        };
        let wanted = &claim.reservation;
        let test_index = |planned: &Self| {
            planned.refuse_if_taken(&space.holders(wanted).map_err(TransientError::from)?, wanted)
        };
        let ledgers = match input.host.ledgers() {
            _ if !is_binding || !input.policy.enforcement.has_action(Action::Deny) => {
                return test_index(self);
            }
            // Offline, no other write is in flight.
            Err(HostError::Unsupported) => return test_index(self),
            Err(error) => {
                return Err(error.finding("it needs the ledger of an installation in a cluster"));
            }
            Ok(ledgers) => ledgers,
        };
        let seconds = ledgers.retry_after_seconds();
        let error = match self.held.reserve(ledgers, &claim, input.deadline()).await {
            Ok(ReserveResult::Granted) => return Ok(()),
            Ok(ReserveResult::KeysTaken(holders)) if !holders.is_empty() => {
                return self.refuse_if_taken(&holders, wanted);
            }
            Ok(ReserveResult::KeyReserved(key)) => {
                let message = format!("a write in flight may take {}", self.quote(&key));
                return Err(Finding::RetryAfter { message, seconds });
            }
            Ok(other) => other.undecided(seconds),
            Err(error) => error,
        };
        // Without the ledger's answer, a key that is known to be taken is still not given away.
        test_index(self).and(Err(error.into()))
    }

    /// The violation names a holder only in the writer's own namespace, which the writer may see.
    fn refuse_if_taken(&self, holders: &[Holder], wanted: &Reservation) -> Result<(), Finding> {
        let describe = |Holder { key, resource, namespace, name, .. }: &Holder| {
            let plural = resource.split('.').next().unwrap_or_default();
            match *namespace == wanted.namespace {
                true => format!("{} is already used by {plural}/{name}", self.quote(key)),
                false => format!("{} is already used in another namespace", self.quote(key)),
            }
        };
        let mut parts = Vec::from_iter(holders.iter().map(describe));
        parts.sort();
        let violation = || Finding::Violation {
            code: 403,
            message: parts.join("; "),
            summary: "a key is already used".into(),
            validation: None,
        };
        if parts.is_empty() { Ok(()) } else { Err(violation()) }
    }

    /// The key with this hash, in quotes. A message also goes into reports, so a Secret's is left out.
    fn quote(&self, hash: &str) -> String {
        if self.unique.resources().any(|it| it.name() == "secrets") {
            return "one of its keys".into();
        }
        let key = self.keys.get(hash).map_or("", String::as_str);
        format!("{:?}", &key[..key.floor_char_boundary(MAX_QUOTED_BYTES)])
    }
}
