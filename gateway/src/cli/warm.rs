//! `usher warm`: dry-runs a Pod for each image until the gateway has verified it.

use std::{collections::BTreeMap, path::Path, process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};
use http::{Method, header::WARNING};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};
use usher_cel::json::Document;
use usher_workers::{
    admission::workloads::pod_of,
    evaluators::images::{WARM_ANNOTATION, WARM_PREFIX},
    formats::document::manifests,
    kubernetes::{containers::uses, image::Reference},
};

use super::{
    connection::{ClusterFlags, dns_label},
    flags::positive_duration,
    output::{GREEN, RED, YELLOW, print},
};
use crate::{
    api::{Api, Target},
    disk,
    text::one_line,
};

const AT_ONCE: usize = 8;
const PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 none is refused, 1 an image is refused or the time ran out, 2 bad input."
)]
pub(super) struct Args {
    /// Images, or files and folders of manifests; - is standard input
    #[arg(value_name = "IMAGE|FILE", required = true)]
    inputs: Vec<String>,
    /// Where the Pods will run, unless a manifest says [default: the context's]
    #[arg(short, long, env = "USHER_NAMESPACE", value_parser = dns_label)]
    namespace: Option<String>,
    /// How long to wait in all
    #[arg(long, env = "USHER_TIMEOUT", value_name = "TIME", default_value = "5m", value_parser = positive_duration)]
    timeout: Duration,
    #[command(flatten)]
    cluster: ClusterFlags,
}

enum State {
    Verified,
    Uncovered,
    Pending(String),
    Refused(String),
}

pub(super) async fn run(args: &Args) -> Result<ExitCode> {
    let api = args.cluster.connect().await?;
    let wanted =
        gather(&args.inputs, args.namespace.as_deref().unwrap_or(api.client.default_namespace()))?;
    let total = wanted.len();
    let deadline = Instant::now() + args.timeout;
    let api = &api;
    let warming = stream::iter(wanted).map(async |((image, namespace), labels)| {
        (warm(api, &namespace, &pod(&image, &labels), deadline).await, image)
    });
    let mut warming = warming.buffer_unordered(AT_ONCE).enumerate();
    let mut failed = false;
    while let Some((done, (state, image))) = warming.next().await {
        let (style, word, detail) = match state {
            State::Verified => (GREEN, "verified", image),
            State::Uncovered => (
                YELLOW,
                "not covered",
                format!("{image}: no image policy verifies it in that namespace"),
            ),
            State::Pending(cause) => (RED, "timed out", format!("{image}: {cause}")),
            State::Refused(cause) => (RED, "refused", cause),
        };
        failed |= style == RED;
        print(&format!("[{}/{total}] {style}{word}{style:#} {}\n", done + 1, one_line(&detail)))?;
    }
    Ok(ExitCode::from(u8::from(failed)))
}

/// The labels of a Pod that would use each image in each namespace, since policies select on them.
fn gather(inputs: &[String], namespace: &str) -> Result<BTreeMap<(String, String), Value>> {
    let mut wanted = BTreeMap::new();
    for input in inputs {
        let path = Path::new(input);
        if input != "-"
            && !path.exists()
            && !path
                .extension()
                .is_some_and(|end| ["yaml", "yml", "json"].iter().any(|known| end == *known))
        {
            ensure!(
                Reference::parse(input).is_some(),
                "{input:?} is neither a file nor an image's name"
            );
            wanted.insert((input.clone(), namespace.to_owned()), Value::Null);
            continue;
        }
        for file in disk::read(&[path.to_owned()])? {
            for manifest in manifests(&file)? {
                let pod = pod_of(&manifest.value).map_or(manifest.value, |(_, pod, _)| pod);
                let metadata = &pod["metadata"];
                let document = Document::from_value(&pod)?;
                let place = |image: &str| {
                    (
                        image.to_owned(),
                        metadata["namespace"].as_str().unwrap_or(namespace).to_owned(),
                    )
                };
                wanted.extend(
                    uses(document.root())
                        .map(|used| (place(used.image), metadata["labels"].clone())),
                );
            }
        }
    }
    ensure!(!wanted.is_empty(), "the input names no image");
    Ok(wanted)
}

/// A Pod that runs the image. It meets the restricted Pod Security profile, which is applied before
/// any webhook is called.
fn pod(image: &str, labels: &Value) -> Value {
    let security = json!({"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"generateName": "usher-warm-", "labels": labels, "annotations": {WARM_ANNOTATION: "true"}},
        "spec": {"containers": [{"name": "warm", "image": image, "securityContext": security}]},
    })
}

async fn warm(api: &Api, namespace: &str, pod: &Value, deadline: Instant) -> State {
    let path = format!("{}?dryRun=All", Target::new("v1", "pods").within(namespace).path());
    let mut last = "no answer".to_owned();
    let trying = async {
        loop {
            match attempt(api, &path, pod).await {
                State::Pending(cause) if cause != last => {
                    _ = print(&format!("      waiting: {}\n", one_line(&cause)));
                    last = cause;
                }
                State::Pending(_) => {}
                settled => return settled,
            }
            sleep(PAUSE).await;
        }
    };
    timeout_at(deadline, trying).await.unwrap_or(State::Pending(last))
}

async fn attempt(api: &Api, path: &str, pod: &Value) -> State {
    let (headers, outcome) =
        match api.exchange(Method::POST, path, "application/json", Some(pod)).await {
            Ok(answered) => answered,
            Err(error) => return State::Pending(error.message),
        };
    let warnings: Vec<_> = headers
        .get_all(WARNING)
        .iter()
        .map(|warning| String::from_utf8_lossy(warning.as_bytes()))
        .collect();
    let said = |state: &str| {
        let rest = warnings
            .iter()
            .find_map(|warning| warning.split_once(&format!(": {WARM_PREFIX}{state}")))?
            .1;
        Some(rest.trim_start_matches([':', ' ']).trim_end_matches('"').to_owned())
    };
    match (said("refused"), said("pending"), outcome) {
        (Some(cause), ..) => State::Refused(cause),
        (_, Some(cause), _) => State::Pending(cause),
        (.., Err(error)) if error.code == 429 || error.code >= 500 => State::Pending(error.message),
        _ if said("verified").is_some() => State::Verified,
        (.., Err(error)) if said("unmatched").is_none() => State::Refused(error.message),
        _ => State::Uncovered,
    }
}
