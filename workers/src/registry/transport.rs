//! One exchange with a registry: its logins, its redirects and its pauses.

use std::{
    sync::atomic::Ordering::Relaxed,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http::{Method, Request, Response, header};
use tokio::time::{Instant, sleep_until, timeout};
use url::{Position, Url};

use super::{Login, fault::Fault, session::Session};
use crate::{
    kubernetes::image::canonical_host,
    runtime::{TransientError, fingerprint},
};

/// The time allowed for a request. It is long, since the work goes on after the review that began
/// it.
const TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const MAX_BYTES: usize = 4 << 20;
/// The most redirects and challenges in one exchange.
pub(super) const MAX_STEPS: usize = 12;
const MAX_TRIES: usize = 4;
/// A `Retry-After` up to this is waited out.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_mins(10);
const ACCEPT: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json, */*;q=0.1";

/// Something to ask a registry for.
pub(super) struct Call<'a> {
    pub(super) method: Method,
    pub(super) path: &'a str,
    pub(super) max_bytes: usize,
    /// Registries that lack that API say so in many ways, and evidence may be elsewhere.
    pub(super) is_for_referrers: bool,
}

/// One HTTP request.
pub(super) struct Outgoing<'a> {
    pub(super) method: Method,
    pub(super) url: &'a Url,
    pub(super) authorization: Option<String>,
    /// A form to send. It holds a secret.
    pub(super) form: Option<String>,
    pub(super) max_bytes: usize,
}

enum Reply {
    Found(Response<Bytes>),
    Absent,
    Denied,
}

impl<'a> Call<'a> {
    pub(super) fn get(path: &'a str) -> Self {
        Self { method: Method::GET, path, max_bytes: MAX_BYTES, is_for_referrers: false }
    }
}

impl Session<'_> {
    /// Sends a request to a registry, with each login until one is accepted. `None` if the registry
    /// has no such thing. A HEAD that it does not take is answered with that status.
    pub(super) async fn request(&self, call: &Call<'_>) -> Result<Option<Response<Bytes>>, Fault> {
        let _turn = self.turns.acquire().await;
        let logins = &self.logins.all;
        let first = self.working_login.load(Relaxed);
        for position in (first..logins.len()).chain(0..first) {
            let found = match self.exchange(call, &logins[position]).await? {
                Reply::Denied => continue,
                Reply::Absent => None,
                Reply::Found(response) => Some(response),
            };
            self.working_login.store(position, Relaxed);
            return Ok(found);
        }
        // If it is the logins that are wrong, the tags will be refused too.
        if call.is_for_referrers {
            return Ok(None);
        }
        self.registries.clouds.doubt(self);
        Err(self.logins.denial())
    }

    async fn exchange(&self, call: &Call<'_>, login: &Login) -> Result<Reply, Fault> {
        let mut url = join(&self.origin, call.path)?;
        let reply = self.follow(call, login, &mut url).await;
        // GHCR sends that route to a web page of another host, which is often refused or out of reach.
        let is_off_course = call.is_for_referrers && url.origin() != self.origin.origin();
        if is_off_course { reply.or(Ok(Reply::Absent)) } else { reply }
    }

    /// Follows redirects and answers challenges. `url` is left at the last address.
    async fn follow(&self, call: &Call<'_>, login: &Login, url: &mut Url) -> Result<Reply, Fault> {
        // A token that has just been granted is used even if the cache has no room for it.
        let mut fresh = None;
        for _ in 0..MAX_STEPS {
            // Another host, such as a blob store, never gets the credentials.
            let shown =
                if url.origin() == self.origin.origin() { login } else { &Login::Anonymous };
            let cached = self.token(url, shown).filter(|_| fresh.is_none());
            let outgoing = Outgoing {
                method: call.method.clone(),
                url,
                authorization: fresh.clone().or_else(|| cached.clone()),
                form: None,
                max_bytes: call.max_bytes,
            };
            let response = self.send(&outgoing, login, call.is_for_referrers).await?;
            match response.status().as_u16() {
                200..=299 => return Ok(Reply::Found(response)),
                404 => return Ok(Reply::Absent),
                301..=308 => {
                    let next = redirected(url, &response)?;
                    fresh = fresh.filter(|_| next.origin() == url.origin());
                    *url = next;
                }
                401 if fresh.is_none() => {
                    self.forget_token(url, shown);
                    fresh = self.authenticate(url, &response, shown).await?;
                    if fresh.is_none() {
                        return Ok(Reply::Denied);
                    }
                }
                // ECR Public answers a token that has expired like this, with no challenge.
                400 | 403 if cached.is_some() => self.forget_token(url, shown),
                401 | 403 => {
                    self.forget_token(url, shown);
                    return Ok(Reply::Denied);
                }
                400 | 405 | 501 if call.method == Method::HEAD => {
                    return Ok(Reply::Found(response));
                }
                status => {
                    let cause = format!("the registry answered HTTP {status}");
                    return match Fault::of_status(response.status(), cause) {
                        Fault::Lasting(_) if call.is_for_referrers => Ok(Reply::Absent),
                        fault => Err(fault),
                    };
                }
            }
        }
        Err(Fault::Lasting("the registry keeps redirecting".into()))
    }

    /// Sends a request, and again after a short pause if the server asks for one. A pause is for one
    /// server, repository and login, since limits are often no wider.
    pub(super) async fn send(
        &self,
        outgoing: &Outgoing<'_>,
        login: &Login,
        is_for_referrers: bool,
    ) -> Result<Response<Bytes>, Fault> {
        let server = &outgoing.url[..Position::BeforePath];
        let key = fingerprint(&(server, self.repository, login, is_for_referrers));
        let patience = if is_for_referrers { Duration::ZERO } else { PATIENCE };
        for _ in 0..MAX_TRIES {
            if let Some(until) = self.registries.pauses.get(&key) {
                match until.saturating_duration_since(Instant::now()) {
                    left if left > patience => return Err(asked_to_wait(left)),
                    _ => sleep_until(until).await,
                }
            }
            let response = self.send_once(outgoing).await?;
            let Some(pause) = pause_in(&response) else { return Ok(response) };
            self.registries.pauses.insert(key.clone(), Instant::now() + pause);
        }
        Err(asked_to_wait(Duration::ZERO))
    }

    async fn send_once(&self, outgoing: &Outgoing<'_>) -> Result<Response<Bytes>, Fault> {
        let Outgoing { method, url, authorization, form, max_bytes } = outgoing;
        let host =
            canonical_host(&url[Position::BeforeHost..Position::AfterPort]).unwrap_or_default();
        let has_secret = authorization.is_some() || form.is_some();
        let may_be_plain =
            self.origin.scheme() == "http" && (!has_secret || self.access.plain.contains(&host));
        if url.scheme() != "https" && !(url.scheme() == "http" && may_be_plain) {
            return Err(Fault::Lasting("the registry points to an address without TLS".into()));
        }
        let mut request = Request::builder()
            .method(method)
            .uri(url.as_str())
            .header(header::ACCEPT, ACCEPT)
            .header(header::USER_AGENT, "usher");
        if let Some(authorization) = authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        if form.is_some() {
            request = request.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        }
        let request = (request.body(form.clone().unwrap_or_default().into()))
            .map_err(|_| Fault::Lasting("the registry's credentials cannot be sent".into()))?;
        let client = self.access.private.get(&host).map_or_else(|| self.registries.public(), Ok)?;
        let fetched = timeout(TIMEOUT, client.fetch(request, *max_bytes)).await;
        let fetched =
            fetched.map_err(|_| TransientError::unavailable("the registry does not answer"))?;
        let response = fetched.map_err(|error| Fault::of_call("the registry", &error))?;
        self.downloaded.fetch_add(response.body().len(), Relaxed);
        Ok(response)
    }
}

pub(super) fn join(base: &Url, reference: &str) -> Result<Url, Fault> {
    base.join(reference)
        .map_err(|_| Fault::Lasting("the registry gave an address that is no URL".into()))
}

/// Where a redirect from `url` leads.
pub(super) fn redirected(url: &Url, response: &Response<Bytes>) -> Result<Url, Fault> {
    let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
    join(url, location.unwrap_or_default())
}

/// How long the server asks to be left alone, if it does.
fn pause_in(response: &Response<Bytes>) -> Option<Duration> {
    let retry_after =
        response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok());
    if !matches!((response.status().as_u16(), retry_after), (429, _) | (503, Some(_))) {
        return None;
    }
    let date =
        |text: &str| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    let asked = retry_after
        .and_then(|text| text.trim().parse().map(Duration::from_secs).ok().or_else(|| date(text)));
    Some(asked.unwrap_or(PATIENCE / 2).min(MAX_PAUSE))
}

fn asked_to_wait(left: Duration) -> Fault {
    let cause = "the registry has asked Usher to wait".into();
    TransientError::Pending { cause, seconds: (left.as_secs() / 8 + 1) as u32 }.into()
}
