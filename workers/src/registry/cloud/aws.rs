//! Amazon's registries: the pod's role gives keys, which sign the request for a login.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use bytes::Bytes;
use http::{Request, header};
use quick_xml::{Reader, events::Event};

use super::{
    Fault, Grant, Login, Session, call, call_for_json, field, form, lacks, on_node, time_until,
    token_file, variable,
};

const STS: &str = "AWS STS";
const AGENT: &str = "the EKS Pod Identity agent";
const ECR: &str = "Amazon ECR";
/// How long a login lasts, by Amazon's documentation.
const LIFETIME: Duration = Duration::from_hours(12);

/// The API that gives logins for a registry.
struct Api {
    service: &'static str,
    target: &'static str,
    region: String,
    url: String,
}

pub(super) async fn grant(session: &Session<'_>) -> Result<Grant, Fault> {
    let api = Api::of(session.host)?;
    let keys = keys(session, &api.region).await?;
    let request =
        api.request(keys).map_err(|error| Fault::Lasting(format!("cannot ask {ECR}: {error}")))?;
    let answer = call_for_json(session.registries.public()?, ECR, Ok(request)).await?;
    // ECR Public gives one, and ECR a list of one.
    let data = answer["authorizationData"].get(0).unwrap_or(&answer["authorizationData"]);
    let lifetime = data["expiresAt"].as_f64().map_or(LIFETIME, time_until);
    Ok((Login::Basic(field(data, "authorizationToken", ECR)?), lifetime))
}

impl Api {
    fn of(host: &str) -> Result<Self, Fault> {
        if host == "public.ecr.aws" {
            return Ok(Self {
                service: "ecr-public",
                target: "SpencerFrontendService.GetAuthorizationToken",
                region: "us-east-1".into(),
                url: endpoint("ECR_PUBLIC", "api.ecr-public", "us-east-1"),
            });
        }
        let (name, region) = match Vec::from_iter(host.split('.'))[..] {
            [_, "dkr", "ecr-fips", region, ..] | [_, "dkr-ecr-fips", region, ..] => {
                ("ecr-fips", Some(region.into()))
            }
            [_, "dkr", "ecr", region, ..] | [_, "dkr-ecr", region, ..] => {
                ("api.ecr", Some(region.into()))
            }
            _ => ("api.ecr", own_region()),
        };
        let region = region.ok_or_else(|| {
            Fault::Lasting(format!("{host} names no AWS region, and AWS_REGION is not set"))
        })?;
        let target = "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken";
        Ok(Self { service: "ecr", target, url: endpoint("ECR", name, &region), region })
    }

    fn request(&self, keys: Credentials) -> Result<Request<Bytes>, tower::BoxError> {
        const BODY: &[u8] = b"{}";
        let headers =
            [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", self.target)];
        let identity = keys.into();
        let params =
            SigningParams::builder().identity(&identity).region(&self.region).name(self.service);
        let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build()?;
        let signable = SignableRequest::new(
            "POST",
            &self.url,
            headers.into_iter(),
            SignableBody::Bytes(BODY),
        )?;
        let (signature, _) = sign(signable, &params.into())?.into_parts();
        let request = headers
            .iter()
            .fold(Request::post(&self.url), |it, (name, value)| it.header(*name, *value));
        let mut request = request.body(Bytes::from_static(BODY))?;
        signature.apply_to_request_http1x(&mut request);
        Ok(request)
    }
}

/// The keys of the first identity that the environment has, in the order of Amazon's SDKs.
async fn keys(session: &Session<'_>, registry_region: &str) -> Result<Credentials, Fault> {
    if let (Some(id), Some(secret)) =
        (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"))
    {
        return Ok(Credentials::new(
            id,
            secret,
            variable("AWS_SESSION_TOKEN"),
            None,
            "environment",
        ));
    }
    if let (Some(role), Some(token)) =
        (variable("AWS_ROLE_ARN"), token_file("AWS_WEB_IDENTITY_TOKEN_FILE")?)
    {
        let region = own_region().unwrap_or_else(|| registry_region.into());
        return assume_role(session, &region, &role, &token).await;
    }
    match variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") {
        Some(url) => ask_agent(&url).await,
        None => Err(Fault::Lasting(
            "Usher has no AWS identity: give its ServiceAccount a role, by IRSA or EKS Pod Identity".into(),
        )),
    }
}

async fn assume_role(
    session: &Session<'_>,
    region: &str,
    role: &str,
    token: &str,
) -> Result<Credentials, Fault> {
    let name = variable("AWS_ROLE_SESSION_NAME").unwrap_or_else(|| "usher".into());
    let request = form(
        &endpoint("STS", "sts", region),
        &[
            ("Action", "AssumeRoleWithWebIdentity"),
            ("Version", "2011-06-15"),
            ("RoleArn", role),
            ("RoleSessionName", &name),
            ("WebIdentityToken", token),
        ],
    );
    let answer = call(session.registries.public()?, STS, request).await?;
    let text = |name| element(&answer, name).ok_or_else(|| lacks(STS, name));
    Ok(Credentials::new(
        text("AccessKeyId")?,
        text("SecretAccessKey")?,
        Some(text("SessionToken")?),
        None,
        STS,
    ))
}

async fn ask_agent(url: &str) -> Result<Credentials, Fault> {
    let token = token_file("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")?;
    let mut request = Request::get(url);
    if let Some(token) = token.or_else(|| variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")) {
        request = request.header(header::AUTHORIZATION, token);
    }
    let answer = call_for_json(&on_node()?, AGENT, request.body(Bytes::new())).await?;
    let text = |name| field(&answer, name, AGENT);
    Ok(Credentials::new(
        text("AccessKeyId")?,
        text("SecretAccessKey")?,
        text("Token").ok(),
        None,
        AGENT,
    ))
}

fn own_region() -> Option<String> {
    variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"))
}

/// A service's URL: from its variable, from the one for all services, or else Amazon's own.
fn endpoint(service: &str, name: &str, region: &str) -> String {
    let given =
        variable(&format!("AWS_ENDPOINT_URL_{service}")).or_else(|| variable("AWS_ENDPOINT_URL"));
    let country = if region.starts_with("cn-") { ".cn" } else { "" };
    let url = given.unwrap_or_else(|| format!("https://{name}.{region}.amazonaws.com{country}"));
    format!("{}/", url.trim_end_matches('/'))
}

/// The text of the first element of this name.
fn element(xml: &[u8], name: &str) -> Option<String> {
    let mut reader = Reader::from_str(str::from_utf8(xml).ok()?);
    loop {
        match reader.read_event().ok()? {
            Event::Start(start) if start.local_name().as_ref() == name => {
                let text = reader.read_text(start.name()).ok()?;
                return Some(text.split_whitespace().collect());
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Api;

    #[test]
    fn a_registrys_name_gives_its_region_and_its_api() {
        for (host, url) in [
            ("1.dkr.ecr.eu-west-1.amazonaws.com", "https://api.ecr.eu-west-1.amazonaws.com/"),
            ("1.dkr.ecr-fips.us-east-2.amazonaws.com", "https://ecr-fips.us-east-2.amazonaws.com/"),
            (
                "1.dkr.ecr.cn-north-1.amazonaws.com.cn",
                "https://api.ecr.cn-north-1.amazonaws.com.cn/",
            ),
            ("1.dkr-ecr.eu-west-1.on.aws", "https://api.ecr.eu-west-1.amazonaws.com/"),
            ("public.ecr.aws", "https://api.ecr-public.us-east-1.amazonaws.com/"),
        ] {
            assert_eq!(Api::of(host).unwrap().url, url);
        }
    }
}
