//! Which certificate the flags ask for.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use anyhow::Result;
use serde_json::json;

use super::Args;
use crate::{
    pki::Identity,
    telemetry::{
        Metrics,
        logs::{self, Format},
    },
    tls::Tls,
};

pub(super) fn load(args: &Args, metrics: Arc<Metrics>) -> Result<Arc<Tls>> {
    let tls = Arc::new(Tls::new("serving", metrics));
    let flags = &args.tls;
    if let Some(path) = flags.client_ca.clone() {
        tls.follow([path], |tls, [pem]| {
            tls.change(|material| material.client_authority = Some(pem))
        })?;
    }
    let own = flags.tls_cert.clone().zip(flags.tls_key.clone());
    if let (Some((chain, key)), Some(authority), true) =
        (own.clone(), flags.tls_ca.clone(), args.cluster.cluster)
    {
        tls.follow([chain, key, authority], |tls, [chain, key, authority]| {
            tls.offer(Some(Identity { chain, key }), authority)
        })?;
        return Ok(tls);
    }
    if let Some(path) = flags.tls_ca.clone() {
        tls.follow([path], |tls, [pem]| tls.change(|material| material.authority = Some(pem)))?;
    }
    if let Some(paths) = own {
        tls.follow(paths.into(), |tls, [chain, key]| {
            tls.change(|material| material.identity = Some(Identity { chain, key }))
        })?;
    } else if !args.cluster.cluster {
        let own = reachable(args.listen).ip().to_string();
        tls.make_own(&["localhost", "127.0.0.1", "::1", &own].map(String::from))?;
    }
    Ok(tls)
}

pub(super) fn show_how_to_try(args: &Args, listen: SocketAddr, admin: SocketAddr) {
    if args.tls.tls_cert.is_some() || args.cluster.cluster {
        return;
    }
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1", "operation": "CREATE", "namespace": "default",
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "object": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}},
    }});
    let listen = reachable(listen);
    let admin = reachable(admin);
    let fetch = format!("curl -s http://{admin}/ca.crt -o usher-ca.crt");
    let send = format!(
        "curl --cacert usher-ca.crt https://{listen}/validate -H 'Content-Type: application/json' -d '{review}'"
    );
    match args.log_format {
        Format::Json => tracing::info!(try_it = format!("{fetch} && {send}"), "made a certificate"),
        Format::Text => logs::print(&format!(
            "\nUsher made its own certificate. Try it:\n\n  {fetch}\n  {send}\n\n"
        )),
    }
}

fn reachable(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        (Ipv4Addr::LOCALHOST, address.port()).into()
    } else {
        address
    }
}
