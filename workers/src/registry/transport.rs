//! One exchange with a registry: its limits, its redirects and its authentication.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, header};
use http_auth::parse_challenges;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};
use url::{Position, Url};

use super::session::Session;
use crate::{kubernetes::image::canonical_host, runtime::TransientError};

/// The time allowed for a request. It is long, since the work goes on after the review that began
/// it.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BYTES: usize = 4 << 20;
const MAX_STEPS: usize = 6;
/// A `Retry-After` up to the first is waited out. None is believed beyond the second.
const PAUSES: (Duration, Duration) = (Duration::from_secs(5), Duration::from_mins(10));
const ACCEPT: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json, */*;q=0.1";

impl Session<'_> {
    /// Sends a request to a registry. `None` if the registry has no such thing.
    pub(super) async fn request(
        &self,
        method: Method,
        path: &str,
    ) -> Result<Option<Response<Bytes>>, TransientError> {
        let _turn = self.limits.turns.acquire().await;
        let mut url = self.join(&self.origin, path)?;
        let mut challenged = false;
        for _ in 0..MAX_STEPS {
            self.wait_out_pause().await?;
            // A redirect to another host, such as a blob store, never gets the credentials.
            let own = url.origin() == self.origin.origin();
            let response = self
                .send(
                    method.clone(),
                    &url,
                    self.registries.tokens.get(&self.token_key).filter(|_| own),
                )
                .await?;
            let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
            match response.status().as_u16() {
                200..=299 => return Ok(Some(response)),
                404 => return Ok(None),
                400 | 405 | 406 if path.contains("/referrers/") => return Ok(None),
                301..=308 => url = self.join(&url, header(header::LOCATION).unwrap_or_default())?,
                401 if own && !challenged => {
                    challenged = self
                        .authenticate(header(header::WWW_AUTHENTICATE).unwrap_or_default())
                        .await?
                }
                401 | 403 => {
                    return Err(self.failure(
                        "refuses Usher's credentials, or needs some; see imagePullSecrets",
                    ));
                }
                _ if self.pause_if_asked(&response) => {}
                status => return Err(self.failure(&format!("answered HTTP {status}"))),
            }
        }
        self.wait_out_pause().await.and(Err(self.failure("keeps redirecting, or asking to wait")))
    }

    pub(super) fn failure(&self, cause: &str) -> TransientError {
        TransientError::Unavailable(format!("the registry {cause}"))
    }

    fn join(&self, base: &Url, reference: &str) -> Result<Url, TransientError> {
        base.join(reference).map_err(|_| self.failure("gave an address that is no URL"))
    }

    fn pause_if_asked(&self, response: &Response<Bytes>) -> bool {
        let retry_after =
            response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok());
        if !matches!((response.status().as_u16(), retry_after), (429, _) | (503, Some(_))) {
            return false;
        }
        let date = |text: &str| {
            httpdate::parse_http_date(text).ok()?.duration_since(std::time::SystemTime::now()).ok()
        };
        let asked = retry_after.and_then(|text| {
            text.trim().parse().map(Duration::from_secs).ok().or_else(|| date(text))
        });
        *self.limits.paused_until.lock() =
            Instant::now() + asked.unwrap_or(PAUSES.0 / 2).min(PAUSES.1);
        true
    }

    async fn wait_out_pause(&self) -> Result<(), TransientError> {
        let until = *self.limits.paused_until.lock();
        match until.saturating_duration_since(Instant::now()) {
            left if left > PAUSES.0 => Err(TransientError::Pending {
                cause: "the registry has asked Usher to wait".into(),
                seconds: (left.as_secs() / 8 + 1) as u32,
            }),
            Duration::ZERO => Ok(()),
            _ => {
                sleep_until(until).await;
                Ok(())
            }
        }
    }

    async fn send(
        &self,
        method: Method,
        url: &Url,
        authorization: Option<String>,
    ) -> Result<Response<Bytes>, TransientError> {
        let host =
            canonical_host(&url[Position::BeforeHost..Position::AfterPort]).unwrap_or_default();
        let may_be_plain = self.origin.scheme() == "http"
            && (authorization.is_none() || self.access.plain.contains(&host));
        if url.scheme() != "https" && !may_be_plain {
            return Err(self.failure("points to an address without TLS"));
        }
        let mut request = Request::builder()
            .method(method)
            .uri(url.as_str())
            .header(header::ACCEPT, ACCEPT)
            .header(header::USER_AGENT, "usher");
        if let Some(authorization) = authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let request = request
            .body(Bytes::new())
            .map_err(|_| self.failure("has credentials that cannot be sent"))?;
        let client = self.access.private.get(&host).map_or_else(|| self.registries.public(), Ok)?;
        let fetched = timeout(TIMEOUT, client.fetch(request, MAX_BYTES))
            .await
            .map_err(|_| self.failure("does not answer"))?;
        fetched.map_err(|error| self.failure(&format!("failed: {error}")))
    }

    /// The credentials go to the registry itself, or to the token service that it names. False if
    /// that has asked for a pause.
    async fn authenticate(&self, challenge: &str) -> Result<bool, TransientError> {
        let challenges = parse_challenges(challenge).unwrap_or_default();
        let bearer = challenges.iter().find(|it| it.scheme.eq_ignore_ascii_case("bearer"));
        let parameter = |name: &str| {
            let mut parameters = bearer?.params.iter();
            Some(parameters.find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.to_unescaped())
        };
        let authorization = match parameter("realm") {
            Some(realm) => {
                let mut url = self.join(&self.origin, &realm)?;
                url.query_pairs_mut()
                    .append_pair("service", &parameter("service").unwrap_or_default())
                    .append_pair("scope", &format!("repository:{}:pull", self.path));
                let response = self.send(Method::GET, &url, self.credentials.clone()).await?;
                if self.pause_if_asked(&response) {
                    return Ok(false);
                } else if response.status().is_server_error() {
                    let status = response.status().as_u16();
                    return Err(
                        self.failure(&format!("has a token service that answered HTTP {status}"))
                    );
                }
                let granted: Value = serde_json::from_slice(response.body()).unwrap_or_default();
                granted["token"]
                    .as_str()
                    .or(granted["access_token"].as_str())
                    .map(|token| format!("Bearer {token}"))
            }
            None => self.credentials.clone(),
        };
        authorization.into_iter().for_each(|authorization| {
            self.registries.tokens.insert(self.token_key.clone(), authorization)
        });
        Ok(true)
    }
}
