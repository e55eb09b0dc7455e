//! Logins from a cloud identity. Each provider is a mock, written from its documentation, and every
//! address that Usher could ask is set to that mock.

use std::sync::Arc;

use aws_lc_rs::hmac;
use bytes::Bytes;
use http::Request;
use parking_lot::Mutex;

use super::{mock::*, *};
use crate::harness::{Folder, assert_contains, expect, until};

/// A provider, and a registry that takes any login which that has granted.
struct Cloud {
    provider: Mock,
    registry: Mock,
    grants: Grants,
    files: Folder,
}

/// The `Authorization` headers of the logins that have been granted.
#[derive(Clone, Default)]
struct Grants(Arc<Mutex<Vec<String>>>);

impl Grants {
    /// A new password for this user.
    fn grant(&self, user: &str) -> String {
        let mut all = self.0.lock();
        let password = format!("password{}", all.len());
        all.push(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
        password
    }

    fn check(&self, request: &Request<Bytes>) -> Reply {
        let is_granted = self.0.lock().iter().any(|it| authorization(request) == Some(it));
        challenge(r#"Basic realm="x""#).filter(|_| !is_granted)
    }
}

impl Cloud {
    async fn start() -> Self {
        let (registry, grants) = (Mock::start().await, Grants::default());
        let granted = grants.clone();
        registry.hook(move |request| granted.check(request));
        Self { provider: Mock::start().await, registry, grants, files: Folder::new() }
    }

    fn token_file(&self) -> String {
        self.files.write("token", "projected\n")
    }

    async fn usher(&self, cloud: Option<&str>, identity: &[(&str, String)]) -> Usher {
        let url = self.provider.stub.url("");
        let addresses = [
            ("AWS_ENDPOINT_URL", url.clone()),
            ("AWS_REGION", "eu-west-1".into()),
            ("AZURE_AUTHORITY_HOST", url + "/"),
            ("GCE_METADATA_HOST", self.provider.host()),
        ];
        let registries = json!([{"host": self.registry.host(), "plainHTTP": true, "cloud": cloud}]);
        let policy = with_images(self.registry.policy(), json!({"registries": registries}));
        Usher::in_environment(&[&addresses, identity].concat(), &policy.to_string(), &[]).await
    }

    /// Shows that a login works, and is renewed before it runs out.
    async fn logs_in_and_renews(&self, usher: &Usher) {
        let before = self.grants.0.lock().len();
        until("a second login", async || {
            admits(usher, &self.registry.signed("app:1")).await;
            expect(self.grants.0.lock().len() >= before + 2, "only one")
        })
        .await;
        assert!(!usher.process.log().contains("password0"));
    }
}

/// How long the mocks' logins last.
const SECONDS: i64 = 8;

fn header<'a>(request: &'a Request<Bytes>, name: &str) -> &'a str {
    request.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

/// The `Authorization` header that Signature Version 4 gives a request to ECR.
fn sigv4(request: &Request<Bytes>) -> String {
    let names = ["content-type", "host", "x-amz-date", "x-amz-security-token", "x-amz-target"];
    let headers =
        String::from_iter(names.map(|name| format!("{name}:{}\n", header(request, name))));
    let canonical =
        format!("POST\n/\n\n{headers}\n{}\n{}", names.join(";"), &digest_of(request.body())[7..]);
    let time = header(request, "x-amz-date");
    let scope = format!("{time:.8}/eu-west-1/ecr/aws4_request");
    let signed =
        format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", &digest_of(canonical.as_bytes())[7..]);
    let step = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let signature =
        hex_of(&scope.split('/').chain([signed.as_str()]).fold(b"AWS4se/cret".to_vec(), step));
    format!(
        "AWS4-HMAC-SHA256 Credential=ASIA1/{scope}, SignedHeaders={}, Signature={signature}",
        names.join(";")
    )
}

fn amazon(request: &Request<Bytes>, grants: &Grants) -> Reply {
    let form = form_in(request);
    let has = |name: &str, value: &str| form.get(name).is_some_and(|it| it == value);
    if request.uri().path() == "/v1/credentials" && authorization(request) == Some("projected") {
        json_reply(
            json!({"AccessKeyId": "ASIA1", "SecretAccessKey": "se/cret", "Token": "session"}),
        )
    } else if has("Action", "AssumeRoleWithWebIdentity")
        && has("WebIdentityToken", "projected")
        && has("RoleArn", "arn:aws:iam::1:role/usher")
    {
        let keys = "<SessionToken>session</SessionToken><SecretAccessKey>se/cret</SecretAccessKey><AccessKeyId>ASIA1</AccessKeyId>";
        let result = format!(
            "<AssumeRoleWithWebIdentityResult><Credentials>{keys}</Credentials></AssumeRoleWithWebIdentityResult>"
        );
        let namespace = "https://sts.amazonaws.com/doc/2011-06-15/";
        reply(
            200,
            &[],
            format!(
                r#"<AssumeRoleWithWebIdentityResponse xmlns="{namespace}">{result}</AssumeRoleWithWebIdentityResponse>"#
            ),
        )
    } else if header(request, "x-amz-target")
        == "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken"
        && header(request, "x-amz-security-token") == "session"
        && authorization(request) == Some(&sigv4(request))
    {
        let token = BASE64_STANDARD.encode(format!("AWS:{}", grants.grant("AWS")));
        let expiry = (jiff::Timestamp::now().as_second() + SECONDS) as f64 + 0.5;
        json_reply(
            json!({"authorizationData": [{"authorizationToken": token, "expiresAt": expiry}]}),
        )
    } else {
        reply(403, &[], "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
    }
}

#[tokio::test]
async fn on_aws_a_role_comes_by_irsa_or_by_pod_identity() {
    let cloud = Cloud::start().await;
    let grants = cloud.grants.clone();
    cloud.provider.hook(move |request| amazon(request, &grants));
    let irsa = |role| {
        [
            ("AWS_ROLE_ARN", format!("arn:aws:iam::1:role/{role}")),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", cloud.token_file()),
        ]
    };
    let image = cloud.registry.signed("app:1");
    refuses(&cloud.usher(None, &irsa("usher")).await, &image, "refuses Usher's credentials").await;
    refuses(&cloud.usher(Some("AWS"), &[]).await, &image, "Usher has no AWS identity").await;
    assert_eq!(cloud.provider.calls(&[]), 0);
    refuses(&cloud.usher(Some("AWS"), &irsa("other")).await, &image, "AWS STS answered HTTP 403")
        .await;
    let pod_identity = [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", cloud.provider.stub.url("/v1/credentials")),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", cloud.token_file()),
    ];
    for identity in [irsa("usher"), pod_identity] {
        cloud.logs_in_and_renews(&cloud.usher(Some("AWS"), &identity).await).await;
    }
}

#[tokio::test]
async fn on_gcp_the_metadata_server_gives_the_login_and_its_outage_is_not_now() {
    let cloud = Cloud::start().await;
    let usher = cloud.usher(Some("GCP"), &[]).await;
    assert_eq!(cloud.provider.calls(&[]), 0);
    cloud.provider.on("/", || status(503));
    let said = verdict(&usher, &cloud.registry.signed("app:1")).await;
    assert!(
        said.starts_with("not now") && said.contains("GCP's metadata server answered HTTP 503"),
        "{said}"
    );
    let grants = cloud.grants.clone();
    cloud.provider.hook(move |request| {
        let is_right = request.uri()
            == "/computeMetadata/v1/instance/service-accounts/default/token"
            && header(request, "metadata-flavor") == "Google";
        is_right.then(|| {
            json_reply(
                json!({"access_token": grants.grant("oauth2accesstoken"), "expires_in": SECONDS}),
            )
        })?
    });
    until("a login", async || {
        let said = verdict(&usher, &cloud.registry.signed("app:1")).await;
        expect(said == "admitted", said)
    })
    .await;
    cloud.logs_in_and_renews(&usher).await;
}

#[tokio::test]
async fn on_azure_the_pods_token_is_exchanged_twice() {
    let cloud = Cloud::start().await;
    cloud.provider.hook(|request| {
        let expected = json!({
            "grant_type": "client_credentials", "client_id": "client", "client_assertion": "projected",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "scope": "https://containerregistry.azure.net/.default",
        });
        match request.uri() == "/tenant/oauth2/v2.0/token" && Value::from_iter(form_in(request)) == expected {
            true => json_reply(json!({"token_type": "Bearer", "expires_in": SECONDS, "access_token": "entra"})),
            false => reply(400, &[], r#"{"error": "unauthorized_client"}"#),
        }
    });
    let (grants, host) = (cloud.grants.clone(), cloud.registry.host());
    cloud.registry.hook(move |request| {
        let expected = json!({"grant_type": "access_token", "service": host, "tenant": "tenant", "access_token": "entra"});
        match request.uri() == "/oauth2/exchange" && Value::from_iter(form_in(request)) == expected {
            true => json_reply(json!({"refresh_token": grants.grant("00000000-0000-0000-0000-000000000000")})),
            false => grants.check(request),
        }
    });
    let identity = |client: &str| {
        [
            ("AZURE_TENANT_ID", "tenant".into()),
            ("AZURE_CLIENT_ID", client.into()),
            ("AZURE_FEDERATED_TOKEN_FILE", cloud.token_file()),
        ]
    };
    let wrong = cloud.usher(Some("Azure"), &identity("other")).await;
    assert_contains(&verdict(&wrong, &cloud.registry.signed("app:1")).await, "unauthorized_client");
    cloud.logs_in_and_renews(&cloud.usher(Some("Azure"), &identity("client")).await).await;
}
