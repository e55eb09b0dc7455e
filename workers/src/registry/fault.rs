//! Why something could not be had, and whether trying again can help.

use http::StatusCode;

use crate::{
    objects::LookupError,
    runtime::{TransientError, client::NetError},
};

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    /// Trying again would give the same. It refuses the image, since a policy that fails open would
    /// otherwise admit it for good.
    #[error("{0}")]
    Lasting(String),
    #[error(transparent)]
    Transient(#[from] TransientError),
}

impl Fault {
    /// The fault of a server that has answered with this status.
    pub(super) fn of_status(status: StatusCode, cause: String) -> Self {
        match status.as_u16() {
            408 | 425 | 429 | 499 | 500 | 502.. => TransientError::Unavailable(cause).into(),
            _ => Self::Lasting(cause),
        }
    }

    /// The fault of a call to `server`, which is named as in a sentence.
    pub(super) fn of_call(server: &str, error: &NetError) -> Self {
        let cause = format!("{server} failed: {error}");
        match error {
            NetError::TooLarge(_) | NetError::Misconfigured(_) => Self::Lasting(cause),
            NetError::NotTls => Self::Lasting(format!("{cause}; see plainHTTP")),
            NetError::Connect(_) | NetError::Broken(_) => TransientError::Unavailable(cause).into(),
        }
    }

    /// Keeps one of several faults in `kept`. One that may pass comes first, since it leaves the
    /// answer open.
    pub(super) fn keep_in(self, kept: &mut Option<Self>) {
        if matches!((&*kept, &self), (None, _) | (Some(Self::Lasting(_)), Self::Transient(_))) {
            *kept = Some(self);
        }
    }

    /// This fault as the explanation of a refusal for `cause`.
    pub(super) fn after(&self, cause: &str) -> Self {
        let both = format!("{cause}; {self}");
        match self {
            Self::Lasting(_) => Self::Lasting(both),
            Self::Transient(_) => TransientError::Unavailable(both).into(),
        }
    }
}

impl From<LookupError> for Fault {
    fn from(error: LookupError) -> Self {
        match error {
            LookupError::NotFound(_) => Self::Lasting(error.to_string()),
            LookupError::Unavailable(cause) => TransientError::Unavailable(cause).into(),
        }
    }
}
