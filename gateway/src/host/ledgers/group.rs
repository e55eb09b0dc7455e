//! A group's ledger and its mark in the cluster. The mark is a Lease in Usher's namespace.

use serde_json::{Value, json};
use usher_proto::{capacity::LedgerStatus, crd};
use usher_workers::ledger::{
    Ledger,
    groups::{self, GroupStore, Mark, Stage},
};

use super::path_of;
use crate::{
    api::{Api, ApiError, ApiResult, Target, text, version},
    cluster::Installation,
};

/// Removing, creating and confirming take three steps. The rest allows for rivals.
const MAX_STEPS: usize = 8;

pub(crate) struct GroupLedger<'a> {
    pub(crate) api: &'a Api,
    pub(crate) installation: &'a Installation,
    pub(crate) id: &'a str,
}

impl GroupLedger<'_> {
    /// The group's live ledger. If there is none, one is made with the status `first`.
    pub(crate) async fn open(
        &self,
        seen: Option<&Ledger>,
        first: &LedgerStatus,
    ) -> ApiResult<Ledger> {
        let mut seen = seen.cloned();
        for _ in 0..MAX_STEPS {
            match groups::advance(self, seen.as_ref(), first).await? {
                Some(ledger) if Stage::of(&ledger) == Stage::Live => return Ok(ledger),
                other => seen = other,
            }
        }
        Err(ApiError::local("something keeps changing the group's ledger"))
    }

    fn path(&self) -> String {
        path_of(&Ledger::name_for(self.id))
    }

    fn mark_path(&self) -> String {
        self.installation.group_marks().path_of(&self.installation.ledger_mark(self.id))
    }
}

/// `None` if another writer came first.
fn unless_forestalled<T>(written: ApiResult<T>) -> ApiResult<Option<T>> {
    match written {
        Err(error) if error.is_conflict() || error.code == 404 => Ok(None),
        written => written.map(Some),
    }
}

fn at_version(version: u64) -> Value {
    json!({"metadata": {"resourceVersion": version.to_string()}})
}

impl GroupStore for GroupLedger<'_> {
    type Error = ApiError;

    async fn read(&self) -> ApiResult<Option<Ledger>> {
        match self.api.get(&self.path()).await?.map(Ledger::read) {
            Some(other) if other.id != self.id => {
                Err(ApiError::local(format!("the ledger {} is another's", other.name())))
            }
            ledger => Ok(ledger),
        }
    }

    async fn create(&self) -> ApiResult<Option<Ledger>> {
        let created =
            self.api.create(&Target::own(&crd::LEDGER), &Ledger::new_object(self.id)).await;
        Ok(unless_forestalled(created)?.map(Ledger::read))
    }

    async fn swap(&self, seen: &Ledger, status: &LedgerStatus) -> ApiResult<Option<Ledger>> {
        let path = format!("{}/status", self.path());
        Ok(unless_forestalled(self.api.replace(&path, &seen.with_status(status)).await)?
            .map(Ledger::read))
    }

    async fn delete(&self, seen: &Ledger) -> ApiResult<()> {
        unless_forestalled(self.api.delete(&self.path(), Some(&at_version(seen.version))).await)
            .map(drop)
    }

    async fn read_mark(&self) -> ApiResult<Option<Mark>> {
        let read = |lease: Value| Mark {
            ledger_uid: text(&lease, "/spec/holderIdentity").to_owned(),
            version: version(&lease),
        };
        Ok(self.api.get(&self.mark_path()).await?.map(read))
    }

    async fn write_mark(&self, seen: Option<&Mark>, ledger_uid: &str) -> ApiResult<bool> {
        let mut lease = self.installation.group_mark(self.id);
        lease["spec"] = json!({"holderIdentity": ledger_uid});
        let written = match seen {
            Some(seen) => {
                json_patch::merge(&mut lease, &at_version(seen.version));
                self.api.replace(&self.mark_path(), &lease).await
            }
            None => self.api.create(&self.installation.group_marks(), &lease).await,
        };
        Ok(unless_forestalled(written)?.is_some())
    }

    async fn delete_mark(&self, seen: &Mark) -> ApiResult<()> {
        unless_forestalled(
            self.api.delete(&self.mark_path(), Some(&at_version(seen.version))).await,
        )
        .map(drop)
    }
}
