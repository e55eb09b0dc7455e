//! One watch request. It is kept short, so that its orderly end proves the connection alive and the
//! view current, through any proxy and however quiet the resource.

use std::{io, pin::Pin, time::Duration};

use futures_util::TryStreamExt;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt},
    time::{Instant, timeout_at},
};
use tokio_util::io::StreamReader;

use super::{Api, ApiError, ApiResult, MAX_OBJECT_BYTES, SILENCE, Target, lenient};

pub(crate) const WATCH_TIME: Duration = Duration::from_secs(8);

pub(super) struct Events {
    lines: Pin<Box<dyn AsyncBufRead + Send>>,
    began: Instant,
}

pub(super) enum Event {
    Stored(Value),
    Deleted(Value),
    Bookmark(Value),
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Api {
    pub(super) async fn watch(&self, target: &Target, from: u64) -> ApiResult<Events> {
        let began = Instant::now();
        let request = target.watch_request(from, WATCH_TIME)?;
        let chunks = self.open(request).await?.into_data_stream().map_err(io::Error::other);
        Ok(Events { lines: Box::pin(StreamReader::new(chunks)), began })
    }

    /// Tries both of the rights that following `target` takes.
    pub(crate) async fn may_follow(&self, target: &Target) -> ApiResult<()> {
        self.watch(target, self.revision(target).await?).await.map(drop)
    }
}

impl Events {
    /// The next event. `None` when the API server has ended the watch.
    pub(super) async fn next(&mut self) -> ApiResult<Option<Event>> {
        // A reader that has fallen behind still has events to come after the watch's time is up.
        let deadline = (self.began + SILENCE).max(Instant::now() + (SILENCE - WATCH_TIME));
        let mut line = Vec::new();
        let mut bounded = (&mut self.lines).take(MAX_OBJECT_BYTES as u64);
        let read = timeout_at(deadline, bounded.read_until(b'\n', &mut line)).await;
        let read = read.map_err(|_| ApiError::local("the watch fell silent"))?;
        if read.map_err(|_| ApiError::local("the watch was cut off"))? == 0 {
            return Ok(None);
        }
        let Line { r#type, object } = serde_json::from_slice(&line)
            .map_err(|_| ApiError::local("the watch sent something that is not an event"))?;
        let object = lenient::parse(object.get().as_bytes());
        match r#type {
            "ADDED" | "MODIFIED" => Ok(Some(Event::Stored(object))),
            "DELETED" => Ok(Some(Event::Deleted(object))),
            "BOOKMARK" => Ok(Some(Event::Bookmark(object))),
            _ => Err(ApiError::of_status(&object)),
        }
    }

    pub(super) fn age(&self) -> Duration {
        self.began.elapsed()
    }
}
