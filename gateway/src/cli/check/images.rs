//! What `usher check` needs in order to verify images.

use std::sync::Arc;

use docker_credential::{CredentialRetrievalError as Error, DockerCredential, get_credential};
use moka::sync::Cache;
use usher_workers::{
    policy::Policy,
    registry::{Login, UserLogins, Verifier},
};

use crate::{cli::output::note, controllers::trusted_roots::Refresher};

const MAX_HOSTS: u64 = 256;
/// The name under which Docker keeps its login for Docker Hub.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

/// A verifier that has the policies' latest trusted roots, and perhaps the user's Docker login.
pub(super) async fn verifier(policies: &[Arc<Policy>], logs_in_as_user: bool) -> Arc<Verifier> {
    let verifier = Verifier::for_command(logs_in_as_user.then(docker_logins));
    let mut refresher = Refresher::default();
    refresher.refresh(policies).await;
    refresher.failures().for_each(note);
    refresher.give_to(&verifier);
    verifier
}

/// A credential helper may be slow, or ask the user, so it runs once for each host.
fn docker_logins() -> UserLogins {
    let known = Cache::new(MAX_HOSTS);
    Arc::new(move |host| known.get_with(host.to_owned(), || docker_login(host)))
}

fn docker_login(host: &str) -> Result<Option<Login>, String> {
    match get_credential(if host == "docker.io" { DOCKER_HUB } else { host }) {
        Ok(DockerCredential::IdentityToken(token)) => Ok(Some(Login::IdentityToken(token))),
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(Some(Login::password(&user, &password)))
        }
        Err(Error::NoCredentialConfigured | Error::ConfigNotFound) => {
            Err(format!("run docker login {host}"))
        }
        Err(Error::ConfigReadError) => Err(format!(
            "config.json in $DOCKER_CONFIG or ~/.docker is missing or not valid; run docker login {host}"
        )),
        Err(Error::HelperFailure { helper, .. }) => {
            Err(format!("{helper} gives no login for {host}"))
        }
        Err(error) => Err(format!("your Docker config gives no login for {host}: {error}")),
    }
}
