//! Policy and certificate files that change while Usher serves.

use std::{fs, os::unix::fs::symlink};

use crate::{
    harness::{Authority, Client, Folder, Usher, assert_contains, expect, fixtures::*, until},
    lifecycle::violations,
};

/// Updates a folder as the kubelet updates a mounted ConfigMap or Secret.
fn mount(folder: &Folder, files: &[(&str, &str)]) {
    let version = format!("..{}", fastrand::u64(..));
    for (name, contents) in files {
        folder.write(&format!("{version}/{name}"), contents);
    }
    let old = fs::read_link(folder.path("..data"));
    symlink(&version, folder.path("..next")).unwrap();
    fs::rename(folder.path("..next"), folder.path("..data")).unwrap();
    match old {
        Ok(old) => fs::remove_dir_all(folder.path(old.to_str().unwrap())).unwrap(),
        Err(_) => files
            .iter()
            .for_each(|(name, _)| symlink(format!("..data/{name}"), folder.path(name)).unwrap()),
    }
}

fn saying(message: &str) -> String {
    shipped("team-label").replace("Team label not set on pod", message)
}

async fn until_says(usher: &Usher, message: &str) {
    until(message, async || {
        let response = usher.ask("/validate", &creation(bad_pod())).await;
        expect(response["status"]["message"] == format!("team-label: {message}"), response)
    })
    .await;
}

#[tokio::test]
async fn reloading_under_load_never_leaves_a_moment_unenforced() {
    let folder = Folder::new();
    mount(&folder, &[("policy.yaml", &saying("first"))]);
    let usher = Usher::serve(&["--policies", &folder.path("")]).await;
    let load = violations(&usher.client().await);
    for round in 0..3 {
        mount(&folder, &[("policy.yaml", &saying(&format!("swapped {round}")))]);
        until_says(&usher, &format!("swapped {round}")).await;
        fs::write(folder.path("policy.yaml"), saying(&format!("rewritten {round}"))).unwrap();
        until_says(&usher, &format!("rewritten {round}")).await;
    }
    assert!(load.finish().await > 0);
}

#[tokio::test]
async fn a_broken_edit_keeps_the_last_good_version_and_says_why() {
    let folder = Folder::new();
    let path = folder.write("policy.yaml", saying("good"));
    let usher = Usher::serve(&["--policies", &path]).await;
    let edits = [
        (
            Some(saying("typo").replace("validations:", "validatons:")),
            r#"policy.yaml:14: AdmissionPolicy "team-label": spec.validatons: unknown field"#,
        ),
        (Some(String::new()), "has become empty"),
        (Some("\n".into()), "has become empty"),
        (Some("\u{feff}".into()), "has become empty"),
        (Some("---\n".into()), "has become empty"),
        (Some("# Every Pod names its te".into()), "has become empty"),
        (None, "No such file"),
    ];
    for (count, (edit, cause)) in (1..).zip(edits) {
        match edit {
            Some(text) => _ = folder.write("policy.yaml", text),
            None => fs::remove_file(&path).unwrap(),
        }
        let logged = async || {
            usher
                .logged("keeping the last good policies")
                .get(count - 1)
                .cloned()
                .ok_or_else(String::new)
        };
        assert_contains(until(cause, logged).await["error"].as_str().unwrap(), cause);
        assert_eq!(
            usher.metric(r#"usher_policy_reloads_total{result="error"}"#).await,
            count as f64
        );
        until_says(&usher, "good").await;
    }
    folder.write("policy.yaml", saying("mended"));
    until_says(&usher, "mended").await;
}

#[tokio::test]
async fn a_new_certificate_is_taken_up_and_a_broken_one_is_not() {
    let folder = Folder::new();
    let old = Authority::new();
    let new = Authority::new();
    let install = |(certificate, key): (String, String)| {
        mount(&folder, &[("tls.crt", &certificate), ("tls.key", &key)])
    };
    install(old.issue(&[]));
    let usher = Usher::with_policies(
        &shipped("team-label"),
        &["--tls-cert", &folder.path("tls.crt"), "--tls-key", &folder.path("tls.key")],
    )
    .await;
    let trusted_by = async |authority: &Authority| {
        Client::tls(usher.address, &authority.pem(), None).connect("http/1.1").await.is_ok()
    };

    install((new.issue(&[]).0, new.issue(&[]).1));
    assert_contains(
        &usher.until_logged("keeping the last good certificate").await.to_string(),
        "the key does not fit",
    );
    assert!(trusted_by(&old).await && !trusted_by(&new).await);

    install(new.issue(&[]));
    until("the new certificate", async || expect(trusted_by(&new).await, "the old one")).await;
}
