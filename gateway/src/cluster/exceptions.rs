//! The cluster's AdmissionExceptions.

use std::{convert::Infallible, sync::Arc};

use serde_json::Value;
use tokio::sync::watch;
use usher_proto::crd;
use usher_workers::{formats::usher::read_exception, policy::Exception};

use crate::api::{
    Api, Target,
    reflector::{Update, View, reflect},
    text,
};

/// One that does not compile excepts nothing.
pub(crate) fn read(object: Value) -> Option<Arc<Exception>> {
    let exception = text(&object, "/metadata/name");
    read_exception(exception, &object["spec"])
        .inspect_err(|error| {
            tracing::error!(exception, error = error.to_string(), "an exception is not valid")
        })
        .ok()
        .map(Arc::new)
}

pub(super) async fn follow(api: &Api, view: &watch::Sender<View<Arc<Exception>>>) -> Infallible {
    reflect(api, &Target::own(&crd::EXCEPTION), read, |update, _| match update {
        // Without their definition or leave to read them, the policies hold with no exception.
        Update::Failed(error) => {
            _ = view.send_if_modified(|view| {
                [403, 404].contains(&error.code)
                    && view.replace(Default::default()).is_none_or(|old| !old.is_empty())
            })
        }
        update => view.send_modify(|view| update.apply_to(view.get_or_insert_default())),
    })
    .await
}
