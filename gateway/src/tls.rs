//! The serving certificate, which can be replaced while connections come in.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use rustls::{ServerConfig, server::WebPkiClientVerifier};
use tokio::{io::BufReader, net::TcpStream, sync::watch};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{
    disk::Watch,
    pki::{self, Identity},
    telemetry::Metrics,
};

/// The key is never stored, so the certificate ends with the process in any case.
const SELF_MADE_LIFETIME: Duration = Duration::from_hours(10 * 365 * 24);

/// How much is read from a socket at once: the most that one TLS record carries.
const READ_BYTES: usize = 16 << 10;

pub(crate) struct Tls {
    config: ArcSwapOption<ServerConfig>,
    material: watch::Sender<Material>,
    /// The lock that is held for a whole change.
    changing: Mutex<()>,
    /// The certificate's name in the expiry metric.
    label: &'static str,
    metrics: Arc<Metrics>,
}

#[derive(Clone, Default)]
pub(crate) struct Material {
    pub(crate) identity: Option<Identity>,
    /// What callers need to trust the identity, if it is known.
    pub(crate) authority: Option<String>,
    pub(crate) client_authority: Option<String>,
    /// The next identity and its authority, while callers may not trust it yet.
    pub(crate) successor: Option<(Identity, String)>,
}

impl Material {
    /// The CA that issued the identity in use.
    pub(crate) fn issuer(&self) -> Option<String> {
        self.identity.as_ref()?.issuer_in(self.authority.as_ref()?)
    }

    /// What callers need to trust both the identity and its successor.
    pub(crate) fn authorities(&self) -> Option<String> {
        match &self.successor {
            Some((_, next)) => Some(self.with_issuer(next)),
            None => self.authority.clone(),
        }
    }

    fn with_issuer(&self, authority: &str) -> String {
        let in_use = self.identity.as_ref().and(self.authority.clone());
        match self.issuer().or(in_use) {
            Some(old) if !authority.contains(old.trim()) => format!("{}\n{authority}", old.trim()),
            _ => authority.to_owned(),
        }
    }
}

impl Tls {
    pub(crate) fn new(label: &'static str, metrics: Arc<Metrics>) -> Self {
        Self {
            label,
            config: ArcSwapOption::empty(),
            material: watch::Sender::default(),
            changing: Mutex::new(()),
            metrics,
        }
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Material> {
        self.material.subscribe()
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.config.load().is_some()
    }

    pub(crate) fn authority(&self) -> Option<String> {
        self.material.borrow().authorities()
    }

    /// Changes the certificate or the trusted CAs. Nothing changes if the result is not usable.
    pub(crate) fn change(&self, change: impl FnOnce(&mut Material)) -> Result<()> {
        let _turn = self.changing.lock();
        let mut next = self.material.borrow().clone();
        change(&mut next);
        next.authority.as_deref().map(pki::roots).transpose()?;
        let callers = next.client_authority.as_deref().map(pki::roots).transpose()?;
        if let Some(identity) = &next.identity {
            let builder = ServerConfig::builder_with_provider(pki::provider())
                .with_safe_default_protocol_versions()?;
            let builder = match callers {
                Some(roots) => builder.with_client_cert_verifier(
                    WebPkiClientVerifier::builder_with_provider(roots.into(), pki::provider())
                        .build()?,
                ),
                None => builder.with_no_client_auth(),
            };
            let (chain, key) = identity.to_der()?;
            let mut config = builder
                .with_single_cert(chain, key)
                .context("the key does not fit the certificate")?;
            config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
            self.config.store(Some(Arc::new(config)));
            self.metrics.set_expiry(self.label, identity);
        }
        self.material.send_replace(next);
        Ok(())
    }

    /// Takes a new authority at once, and keeps a new identity back until it is promoted.
    pub(crate) fn offer(&self, identity: Option<Identity>, authority: String) -> Result<()> {
        pki::roots(&authority)?;
        if let Some(identity) = &identity {
            identity.to_der()?;
            ensure!(identity.is_whole(), "the key does not fit the certificate");
        }
        self.change(|material| match identity {
            Some(new) if material.identity.as_ref().is_some_and(|current| *current != new) => {
                material.successor = Some((new, authority))
            }
            unchanged => {
                material.authority = Some(material.with_issuer(&authority));
                material.identity = unchanged.or(material.identity.take());
                material.successor = None;
            }
        })
    }

    /// Does nothing if another successor has been offered meanwhile.
    pub(crate) fn promote(&self, successor: &(Identity, String)) -> Result<()> {
        self.change(|material| {
            if let Some((identity, authority)) =
                material.successor.take_if(|next| next == successor)
            {
                material.identity = Some(identity);
                material.authority = Some(authority);
            }
        })
    }

    pub(crate) fn make_own(&self, names: &[String]) -> Result<()> {
        let now = SystemTime::now();
        let authority = Identity::authority(now, now + SELF_MADE_LIFETIME)?;
        let identity = authority.issue(names, now, now + SELF_MADE_LIFETIME)?;
        self.change(|material| {
            material.identity = Some(identity);
            material.authority = Some(authority.chain);
        })
    }

    /// Takes material from files, now and whenever they change. `apply` gets their texts in order.
    pub(crate) fn follow<const N: usize>(
        self: &Arc<Self>,
        paths: [PathBuf; N],
        mut apply: impl FnMut(&Self, [String; N]) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let tls = self.clone();
        let (watch, _) = Watch::open(paths.to_vec())?;
        let names = paths.each_ref().map(|path| path.display().to_string()).join(" and ");
        let mut load = move || {
            let mut texts = [const { String::new() }; N];
            for (text, path) in texts.iter_mut().zip(&paths) {
                *text = std::fs::read_to_string(path)
                    .with_context(|| format!("cannot read {} as PEM", path.display()))?;
            }
            apply(&tls, texts).with_context(|| format!("cannot use {names}"))
        };
        load()?;
        watch.follow(move |_| match load() {
            Ok(()) => tracing::info!("reloaded a certificate"),
            Err(error) => {
                tracing::error!(error = format!("{error:#}"), "keeping the last good certificate")
            }
        })
    }

    pub(crate) async fn accept(
        &self,
        tcp: TcpStream,
        limit: Duration,
    ) -> Option<TlsStream<BufReader<TcpStream>>> {
        // rustls reads 4 KiB at a time, which would take several system calls for most reviews.
        let tcp = BufReader::with_capacity(READ_BYTES, tcp);
        let handshake = TlsAcceptor::from(self.config.load_full()?).accept(tcp);
        let stream = tokio::time::timeout(limit, handshake).await.ok()?;
        stream
            .inspect_err(|error| tracing::debug!(error = error.to_string(), "a handshake failed"))
            .ok()
    }
}
