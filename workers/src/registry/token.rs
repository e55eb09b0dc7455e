//! Answers a registry's challenge, and keeps the token until it is about to expire.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response, header};
use http_auth::{ChallengeParser, ChallengeRef};
use serde_json::Value;
use tokio::time::Instant;
use url::{Position, Url, form_urlencoded};

use super::{
    Login,
    fault::Fault,
    session::Session,
    transport::{MAX_STEPS, Outgoing, join, redirected},
};
use crate::runtime::fingerprint;

/// The lifetime of a token that names none, by Docker's specification.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(60);
const MAX_LIFETIME: Duration = Duration::from_hours(1);
const MAX_ANSWER_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct Token {
    /// The value of `Authorization`.
    pub(super) header: String,
    good_until: Instant,
}

/// A registry's request for a bearer token.
struct Challenge {
    realm: String,
    service: String,
    scope: Option<String>,
}

impl Session<'_> {
    /// The `Authorization` header that this login has been granted by the server of `url`.
    pub(super) fn token(&self, url: &Url, login: &Login) -> Option<String> {
        let token = self.registries.tokens.get(&self.token_key(url, login))?;
        (Instant::now() < token.good_until).then_some(token.header)
    }

    pub(super) fn forget_token(&self, url: &Url, login: &Login) {
        self.registries.tokens.invalidate(&self.token_key(url, login));
    }

    /// The `Authorization` header that answers a 401 from `url`. `None` if the login gets none.
    pub(super) async fn authenticate(
        &self,
        url: &Url,
        refusal: &Response<Bytes>,
        login: &Login,
    ) -> Result<Option<String>, Fault> {
        let asked_at = Instant::now();
        let granted = match (Challenge::find(refusal), login) {
            (None, _) | (_, Login::RegistryToken(_)) => login.header().map(|it| (it, MAX_LIFETIME)),
            (Some(challenge), _) => self.ask_for_token(url, &challenge, login).await?,
        };
        Ok(granted.map(|(header, lifetime)| {
            let good_until = asked_at + lifetime.min(MAX_LIFETIME).mul_f32(0.9);
            let token = Token { header: header.clone(), good_until };
            self.registries.tokens.insert(self.token_key(url, login), token);
            header
        }))
    }

    fn token_key(&self, url: &Url, login: &Login) -> String {
        fingerprint(&(&url[..Position::BeforePath], self.repository, login))
    }

    async fn ask_for_token(
        &self,
        registry: &Url,
        Challenge { realm, service, scope }: &Challenge,
        login: &Login,
    ) -> Result<Option<(String, Duration)>, Fault> {
        let realm = join(registry, realm)?;
        let scope = scope.clone().unwrap_or_else(|| format!("repository:{}:pull", self.path));
        let mut url = realm.clone();
        let form = if let Login::IdentityToken(token) = login {
            let mut form = form_urlencoded::Serializer::new(String::new());
            form.extend_pairs([("grant_type", "refresh_token"), ("client_id", "usher")]);
            Some(
                form.extend_pairs([
                    ("service", service),
                    ("scope", &scope),
                    ("refresh_token", token),
                ])
                .finish(),
            )
        } else {
            let scopes = scope.split(' ').map(|scope| ("scope", scope));
            url.query_pairs_mut().append_pair("service", service).extend_pairs(scopes);
            None
        };
        for _ in 0..MAX_STEPS {
            // The credentials go to the service that the registry has named, and no further.
            let is_named = url.origin() == realm.origin();
            let form = form.clone().filter(|_| is_named);
            let outgoing = Outgoing {
                method: if form.is_some() { Method::POST } else { Method::GET },
                url: &url,
                authorization: login.header().filter(|_| is_named),
                form,
                max_bytes: MAX_ANSWER_BYTES,
            };
            let response = self.send(&outgoing, login, false).await?;
            match response.status().as_u16() {
                200..=299 => return Ok(grant_in(response.body())),
                301..=308 => url = redirected(&url, &response)?,
                400..=405 => return Ok(None),
                status => {
                    let cause =
                        format!("the registry has a token service that answered HTTP {status}");
                    return Err(Fault::of_status(response.status(), cause));
                }
            }
        }
        Err(Fault::Lasting("the registry has a token service that keeps redirecting".into()))
    }
}

impl Challenge {
    /// The first bearer challenge of any header. One header may hold several challenges.
    fn find(refusal: &Response<Bytes>) -> Option<Self> {
        let headers = refusal.headers().get_all(header::WWW_AUTHENTICATE).iter();
        let all = headers.filter_map(|value| value.to_str().ok());
        let all = all.flat_map(|text| ChallengeParser::new(text).map_while(Result::ok));
        all.filter(|it| it.scheme.eq_ignore_ascii_case("bearer")).find_map(|it| Self::read(&it))
    }

    fn read(challenge: &ChallengeRef<'_>) -> Option<Self> {
        let parameter = |name: &str| {
            let (_, value) =
                challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
            Some(value.to_unescaped())
        };
        Some(Self {
            realm: parameter("realm")?,
            service: parameter("service").unwrap_or_default(),
            scope: parameter("scope").filter(|scope| !scope.is_empty()),
        })
    }
}

fn grant_in(answer: &[u8]) -> Option<(String, Duration)> {
    let answer: Value = serde_json::from_slice(answer).ok()?;
    let given = |field: &str| answer[field].as_str().filter(|token| !token.is_empty());
    let token = given("token").or(given("access_token"))?;
    let seconds = answer["expires_in"].as_u64().filter(|seconds| *seconds > 0);
    Some((format!("Bearer {token}"), seconds.map_or(DEFAULT_LIFETIME, Duration::from_secs)))
}
