//! How the ledger of a group comes and goes. Any replica may take any of these steps, and any may
//! stop between two of them.
//!
//! A group without a ledger is empty, unless someone has deleted its ledger. A mark tells the two
//! apart: it is a second object, which names the ledger's uid and exists while that may grant.
//!
//! | Stage | Grants | Next step |
//! |---|---|---|
//! | `Unconfirmed` | No | Make its mark. A mark of another ledger shows that one was lost |
//! | `Live` | Unless it is recovering | The leader retires it, by compare-and-swap, once it is empty |
//! | `Retired` | Never again | Delete the mark, and then the ledger |

use usher_proto::capacity::LedgerStatus;

use super::{CLOSED, Ledger};

/// The `policyHash` of a ledger that is being removed.
pub const RETIRED: &str = "retired";
/// How many groups of one policy may have a ledger before a write to another must wait.
pub const MAX_GROUPS: usize = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Unconfirmed,
    Live,
    Retired,
}

/// One version of a group's mark.
#[derive(Clone, Debug)]
pub struct Mark {
    /// The uid of the ledger that it was made for.
    pub ledger_uid: String,
    pub version: u64,
}

/// The ledger and the mark of one group. Reads are consistent, and each write to something that was
/// `seen` is a compare-and-swap. A write that another has forestalled gives `None` or false.
pub trait GroupStore {
    type Error;

    fn read(&self) -> impl Future<Output = Result<Option<Ledger>, Self::Error>>;
    fn create(&self) -> impl Future<Output = Result<Option<Ledger>, Self::Error>>;
    fn swap(
        &self,
        seen: &Ledger,
        status: &LedgerStatus,
    ) -> impl Future<Output = Result<Option<Ledger>, Self::Error>>;
    fn delete(&self, seen: &Ledger) -> impl Future<Output = Result<(), Self::Error>>;

    fn read_mark(&self) -> impl Future<Output = Result<Option<Mark>, Self::Error>>;
    /// Creates the mark, or replaces the one that was `seen`.
    fn write_mark(
        &self,
        seen: Option<&Mark>,
        ledger_uid: &str,
    ) -> impl Future<Output = Result<bool, Self::Error>>;
    fn delete_mark(&self, seen: &Mark) -> impl Future<Output = Result<(), Self::Error>>;
}

impl Stage {
    pub fn of(ledger: &Ledger) -> Self {
        match ledger.status.policy_hash.trim_start_matches(CLOSED) {
            "" => Self::Unconfirmed,
            RETIRED => Self::Retired,
            _ => Self::Live,
        }
    }
}

/// Takes one step towards a live ledger, from the one that was `seen`. A new ledger gets the status
/// `first`. Returns the ledger as it is afterwards.
pub async fn advance<S: GroupStore>(
    store: &S,
    seen: Option<&Ledger>,
    first: &LedgerStatus,
) -> Result<Option<Ledger>, S::Error> {
    let written = match seen.map(|ledger| (ledger, Stage::of(ledger))) {
        None => store.create().await?,
        Some((ledger, Stage::Unconfirmed)) => confirm(store, ledger, first).await?,
        Some((ledger, Stage::Live)) => Some(ledger.clone()),
        Some((ledger, Stage::Retired)) => remove(store, ledger).await.map(|()| None)?,
    };
    match written {
        Some(ledger) => Ok(Some(ledger)),
        None => store.read().await,
    }
}

async fn confirm<S: GroupStore>(
    store: &S,
    ledger: &Ledger,
    first: &LedgerStatus,
) -> Result<Option<Ledger>, S::Error> {
    if store.write_mark(None, ledger.uid()).await? {
        return store.swap(ledger, first).await;
    }
    let Some(mark) = store.read_mark().await? else { return Ok(None) };
    let recovering = mark.ledger_uid != ledger.uid();
    // The mark is this ledger's from now on, so whoever is about to delete it as the old ledger's
    // must fail. It does not get this ledger's uid: a second try must still see the loss.
    if recovering && !store.write_mark(Some(&mark), &format!("before-{}", ledger.uid())).await? {
        return Ok(None);
    }
    store.swap(ledger, &LedgerStatus { recovering, ..first.clone() }).await
}

/// Deletes a retired ledger and its mark.
pub async fn remove<S: GroupStore>(store: &S, retired: &Ledger) -> Result<(), S::Error> {
    let mark = store.read_mark().await?;
    // While the retired ledger is still there, the mark that was just read is not its successor's.
    let Some(ledger) = store.read().await?.filter(|it| it.uid() == retired.uid()) else {
        return Ok(());
    };
    if let Some(mark) = mark {
        store.delete_mark(&mark).await?;
    }
    store.delete(&ledger).await
}
