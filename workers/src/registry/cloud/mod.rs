//! Logins from the pod's cloud identity. Each provider is found through the environment variables
//! that its own SDKs read, and is asked only about a registry that a policy gives to it.

mod aws;
mod azure;
mod gcp;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, header};
use moka::sync::Cache;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use url::form_urlencoded;
use usher_proto::images::Cloud;

use super::{Login, fault::Fault, session::Session};
use crate::runtime::{TransientError, client::Client, trust::Trust};

const MAX_LOGIN_TIME: Duration = Duration::from_secs(15);
const MAX_LIFETIME: Duration = Duration::from_hours(24);
/// The pause after a failure.
const RETRY: Duration = Duration::from_secs(2);
/// The least age at which a login that a registry refuses is replaced.
const MIN_AGE: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 256 << 10;
const MAX_QUOTED_CHARS: usize = 240;

/// The login for each cloud and host.
pub(super) struct CloudLogins(Cache<(Cloud, String), Arc<Slot>>);

#[derive(Default)]
pub(super) struct Slot {
    state: Mutex<State>,
    renewing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    held: Option<Held>,
    failure: Option<Fault>,
    next_try: Option<Instant>,
}

struct Held {
    login: Login,
    obtained_at: Instant,
    expires_at: Instant,
}

/// A login, and how long it lasts.
type Grant = (Login, Duration);

impl CloudLogins {
    pub(super) fn new(slots: Cache<(Cloud, String), Arc<Slot>>) -> Self {
        Self(slots)
    }

    /// The login for a session's registry. It is renewed at half of its life, and used until its
    /// end if that fails.
    pub(super) async fn login(&self, cloud: Cloud, session: &Session<'_>) -> Result<Login, Fault> {
        let slot = self.0.get_with((cloud, session.host.to_owned()), Arc::default);
        let at_hand = slot.state.lock().login();
        let _turn = match (slot.renewing.try_lock(), at_hand) {
            (Ok(turn), _) => turn,
            (Err(_), Ok(login)) => return Ok(login),
            (Err(_), Err(_)) => slot.renewing.lock().await,
        };
        let now = Instant::now();
        if slot.state.lock().next_try.is_none_or(|at| now >= at) {
            let granted = timeout(MAX_LOGIN_TIME, grant(cloud, session)).await;
            let silent = || TransientError::Unavailable(format!("{cloud} does not answer")).into();
            slot.state.lock().record(granted.unwrap_or_else(|_| Err(silent())), now);
        }
        slot.state.lock().login()
    }

    /// Has a session's login renewed soon, since its registry has refused it.
    pub(super) fn doubt(&self, session: &Session<'_>) {
        let cloud = session.access.clouds.get(session.host);
        let Some(slot) = cloud.and_then(|it| self.0.get(&(*it, session.host.to_owned()))) else {
            return;
        };
        let mut state = slot.state.lock();
        if let (Some(held), None) = (&state.held, &state.failure) {
            state.next_try = state.next_try.min(Some(held.obtained_at + MIN_AGE));
        }
    }
}

impl State {
    fn login(&self) -> Result<Login, Fault> {
        let held = self.held.as_ref().filter(|held| Instant::now() < held.expires_at);
        let expired = || TransientError::unavailable("the cloud's login has expired").into();
        held.map(|held| held.login.clone())
            .ok_or_else(|| self.failure.clone().unwrap_or_else(expired))
    }

    fn record(&mut self, granted: Result<Grant, Fault>, asked_at: Instant) {
        match granted {
            Ok((login, lifetime)) => {
                let lifetime = lifetime.min(MAX_LIFETIME);
                self.held =
                    Some(Held { login, obtained_at: asked_at, expires_at: asked_at + lifetime });
                (self.failure, self.next_try) = (None, Some(asked_at + lifetime / 2));
            }
            Err(fault) => {
                (self.failure, self.next_try) = (Some(fault), Some(Instant::now() + RETRY))
            }
        }
    }
}

async fn grant(cloud: Cloud, session: &Session<'_>) -> Result<Grant, Fault> {
    match cloud {
        Cloud::Aws => aws::grant(session).await,
        Cloud::Azure => azure::grant(session).await,
        Cloud::Gcp => gcp::grant().await,
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The token in the file that a variable names, if it is set. The kubelet replaces that file in time.
fn token_file(name: &str) -> Result<Option<String>, Fault> {
    let Some(path) = variable(name) else { return Ok(None) };
    let token = std::fs::read_to_string(&path);
    let token =
        token.map_err(|error| Fault::Lasting(format!("cannot read {name}, {path}: {error}")))?;
    Ok(Some(token.trim().to_owned()))
}

/// The client for an agent on the node, which no proxy can reach.
fn on_node() -> Result<Client, Fault> {
    Client::new("cloud", Trust::System, None).map_err(|error| Fault::Lasting(error.to_string()))
}

fn form(url: &str, fields: &[(&str, &str)]) -> http::Result<Request<Bytes>> {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    Request::post(url)
        .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
        .body(body.into())
}

/// The body of a successful answer from `server`, which is named as in a sentence.
async fn call(
    client: &Client,
    server: &str,
    request: http::Result<Request<Bytes>>,
) -> Result<Bytes, Fault> {
    let request =
        request.map_err(|error| Fault::Lasting(format!("cannot ask {server}: {error}")))?;
    let response =
        client.fetch(request, MAX_ANSWER_BYTES).await.map_err(|it| Fault::of_call(server, &it))?;
    let status = response.status();
    if status.is_success() {
        return Ok(response.into_body());
    }
    let said = Vec::from_iter(
        String::from_utf8_lossy(response.body()).split_whitespace().map(String::from),
    )
    .join(" ");
    let cause = format!("{server} answered HTTP {}: {said:.MAX_QUOTED_CHARS$}", status.as_u16());
    // AWS says both with a 400.
    let may_pass = ["Throttl", "IDPCommunicationError"].iter().any(|code| said.contains(code));
    Err(if may_pass {
        TransientError::Unavailable(cause).into()
    } else {
        Fault::of_status(status, cause)
    })
}

async fn call_for_json(
    client: &Client,
    server: &str,
    request: http::Result<Request<Bytes>>,
) -> Result<Value, Fault> {
    Ok(serde_json::from_slice(&call(client, server, request).await?).unwrap_or_default())
}

/// A field of an answer from `server`.
fn field(answer: &Value, name: &str, server: &str) -> Result<String, Fault> {
    answer[name].as_str().map(String::from).ok_or_else(|| lacks(server, name))
}

fn lacks(server: &str, name: &str) -> Fault {
    Fault::Lasting(format!("the answer of {server} has no {name}"))
}

/// An OAuth answer's `expires_in`.
fn lifetime_in(answer: &Value) -> Duration {
    let seconds = &answer["expires_in"];
    Duration::from_secs(seconds.as_u64().or_else(|| seconds.as_str()?.parse().ok()).unwrap_or(60))
}

/// The time until a moment that is given in seconds since the epoch.
fn time_until(seconds: f64) -> Duration {
    let left = seconds - jiff::Timestamp::now().as_duration().as_secs_f64();
    Duration::try_from_secs_f64(left).unwrap_or_default()
}
