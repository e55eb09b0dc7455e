//! Google's registries take the access token of the metadata server, which gives a pod its own.

use bytes::Bytes;
use http::Request;

use super::{Fault, Grant, Login, call_for_json, field, lifetime_in, on_node, variable};

const SERVER: &str = "GCP's metadata server";

/// gcp_auth has that server's address fixed, so that nothing built on it could be tested.
pub(super) async fn grant() -> Result<Grant, Fault> {
    let host = variable("GCE_METADATA_HOST").unwrap_or_else(|| "metadata.google.internal".into());
    let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
    let request = Request::get(url).header("Metadata-Flavor", "Google").body(Bytes::new());
    let answer = call_for_json(&on_node()?, SERVER, request).await?;
    let login = Login::password("oauth2accesstoken", &field(&answer, "access_token", SERVER)?);
    Ok((login, lifetime_in(&answer)))
}
