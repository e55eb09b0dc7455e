//! Azure's workload identity: the pod's token buys one from Entra ID, and that one from the registry.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::Value;

use super::{
    Fault, Grant, Login, Session, call_for_json, field, form, lifetime_in, time_until, token_file,
    variable,
};

const ENTRA: &str = "Microsoft Entra ID";
const EXCHANGE: &str = "the registry's token exchange";
/// The user whose password is a refresh token.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

pub(super) async fn grant(session: &Session<'_>) -> Result<Grant, Fault> {
    let identity = (variable("AZURE_TENANT_ID"), variable("AZURE_CLIENT_ID"));
    let ((Some(tenant), Some(client_id)), Some(assertion)) =
        (identity, token_file("AZURE_FEDERATED_TOKEN_FILE")?)
    else {
        return Err(Fault::Lasting(
            "Usher has no Azure identity: AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_FEDERATED_TOKEN_FILE are not all set"
                .into(),
        ));
    };
    let authority = variable("AZURE_AUTHORITY_HOST")
        .unwrap_or_else(|| "https://login.microsoftonline.com".into());
    let request = form(
        &format!("{}/{tenant}/oauth2/v2.0/token", authority.trim_end_matches('/')),
        &[
            ("grant_type", "client_credentials"),
            ("client_id", &client_id),
            ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
            ("client_assertion", &assertion),
            ("scope", "https://containerregistry.azure.net/.default"),
        ],
    );
    let public = session.registries.public()?;
    let granted = call_for_json(public, ENTRA, request).await?;

    let request = form(
        &format!("{}oauth2/exchange", session.origin),
        &[
            ("grant_type", "access_token"),
            ("service", session.host),
            ("tenant", &tenant),
            ("access_token", &field(&granted, "access_token", ENTRA)?),
        ],
    );
    let registry = session.access.private.get(session.host).unwrap_or(public);
    let token =
        field(&call_for_json(registry, EXCHANGE, request).await?, "refresh_token", EXCHANGE)?;
    let lifetime = expiry_of(&token).map_or_else(|| lifetime_in(&granted), time_until);
    Ok((Login::password(TOKEN_USER, &token), lifetime))
}

/// The `exp` of a JSON Web Token.
fn expiry_of(token: &str) -> Option<f64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()
}
