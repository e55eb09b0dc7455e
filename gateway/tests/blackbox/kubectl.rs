//! No file shows `check` one thing and kubectl another.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use usher_workers::formats::document::{Dialect, Reader, SourceFile};

use crate::{
    check::{check, outcomes},
    harness::{Folder, Ran, assert_contains, fixtures::*, program, say},
};

/// Values that YAML 1.1 and 1.2, or kubectl and a plain parser, might read differently.
const VALUES: &[&str] = &[
    "text",
    "yes",
    "N",
    "~",
    "",
    "0644",
    "0o17",
    "0x1F",
    "0b11",
    "1_000",
    "1e3",
    "1.",
    ".5",
    "-.5e-1",
    "1:30",
    "+1",
    "-0",
    "0.1.2",
    "2026-12-25",
    "18446744073709551615",
    "1e400",
    "_1",
    "1_",
    "0x",
    "=",
    "<<",
    "-",
    "-x",
    "?",
    "?x",
    "a?b",
    ":x",
    "a:",
    "a:b",
    "a: b",
    "a #b",
    "a#b",
    "'it''s'",
    "\"a\\tb\\u00e9\\N\\_\\L\"",
    "\"a\n  b\"",
    "'a\n\n  b'",
    "a\n  b",
    "\"a\\\n  b\"",
    "|\n    a\n     b\n",
    ">-\n    a\n    b\n\n    c\n",
    "|+\n    a\n\n",
    "|2\n     a\n",
    "!!str 1",
    "!!int '1'",
    "!!float 1",
    "!!bool yes",
    "!!null ''",
    "! 1",
    "!int 1",
    "!own a",
    "!!binary aGk=",
    "&a x",
    "&a.b x",
    "&a: x",
    "*a",
    "*m",
    "{<<: *m, k: 2}",
    "{k: 2, <<: *m}",
    "{'<<': *m}",
    "{!!str <<: *m}",
    "{<<: [*m, {k: 3, l: 4}]}",
    "{1: a, 1.5: b, on: c}",
    "{1e3: a, 1e6: c, -1e-5: d, 0.1234567891: b}",
    "{k: 1, k: 2}",
    "{?k: 1}",
    "{? k: 1}",
    "{k:}",
    "{k}",
    "{\"k\":1}",
    "[tar, -xf, -]",
    "[a:, b]",
    "[a: b]",
    "[!x, b]",
    "[a,\nb]",
    "[a, ]",
    "é\u{a0}",
    "\"a\u{2028}b\"",
    "\"a \u{2028} b\"",
    "a\u{2028}b",
    "\"a\u{85}b\"",
    "a\tb",
];
const BETWEEN_LINES: &[&str] = &[
    "# note\n",
    "\n",
    "  \n",
    "\t\n",
    "# a\u{2028}  hidden: true\n",
    "# a\u{85}  hidden: true\n",
    "# a\r  hidden: true\n",
    "# a\u{2029}  hidden: true\n",
    "\u{feff}# a\n",
    "...\n",
    "# a\u{85}---\u{85}",
    "items: []\n",
    "items:\n",
    "Items: []\n",
];
const SEPARATORS: &[&str] = &[
    "---\n",
    "---\n",
    "--- \n",
    "---# a\n",
    "--- # a\n",
    "---\t\n",
    "---\r\n",
    "---\n---\n",
    "...\n---\n",
    "...\n",
    "--- !!map\n",
    "----\n",
    "\u{feff}---\n",
    "---\n\u{feff}",
    "---\u{a0}\n",
    "---\r",
    "%YAML 1.1\n---\n",
    "---\u{2028}",
    "--- #a\r",
];

fn pick(random: &mut Rng, from: &[&'static str]) -> &'static str {
    from[random.usize(..from.len())]
}

fn object(random: &mut Rng, name: &str) -> String {
    let mut text = format!(
        "apiVersion: example.com/v1\nkind: Widget\nmetadata: {{name: {name}}}\nbase: &m {{k: 1}}\nspec:\n  first: &a 1\n"
    );
    for key in 0..random.usize(1..3) {
        let value = pick(random, VALUES);
        text += &match random.usize(..8) {
            0 => format!("  k{key}: [{value}]\n"),
            1 => format!("  k{key}: {{a: {value}}}\n"),
            2 => format!("  k{key}:\n  - {value}\n"),
            3 => format!("  k{key}: {{{value}: a}}\n"),
            _ => format!("  k{key}: {value}\n"),
        };
        text += if random.usize(..6) == 0 { pick(random, BETWEEN_LINES) } else { "" };
    }
    text
}

fn document(random: &mut Rng, name: &str) -> String {
    let item = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": {"n": 2.0}});
    let kindless = json!({"metadata": {"name": name}});
    let wrapper = pick(random, &["List", "WidgetList", "Widget"]);
    match random.usize(..14) {
        0 => format!("{item}\n"),
        1 => format!("{item:#}{item}\n"),
        2 => format!(
            "{}\n",
            json!({"apiVersion": "example.com/v1", "kind": wrapper, "metadata": {"name": name}, "items": [item]})
        ),
        3 => {
            format!("items:\n- {kindless}\n- {item}\napiVersion: example.com/v1\nkind: {wrapper}\n")
        }
        4 => format!("apiVersion: v1\nkind: {wrapper}\nitems: &all\n- {item}\n"),
        5 => format!(
            "apiVersion: v1\nkind: List\nitems: [{item}]\n{}",
            pick(random, &["items: []\n", "<<: {items: []}\n", ""])
        ),
        _ => object(random, name),
    }
}

fn file(seed: u64) -> String {
    let random = &mut Rng::with_seed(seed);
    let mut text = if random.bool() { "---\n".to_owned() } else { String::new() };
    for number in 0..random.usize(1..3) {
        text += if number > 0 { pick(random, SEPARATORS) } else { "" };
        text += &document(random, &format!("s{seed}-{number}"));
    }
    match random.usize(..12) {
        0 => text.replace('\n', "\r\n"),
        1 => text.replace('\n', "\r"),
        2 => format!("\u{feff}{text}"),
        3 => text.trim_end().to_owned(),
        _ => text,
    }
}

/// The value with each number as kubectl holds it.
fn as_go_has_it(value: &Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.iter().map(as_go_has_it).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), as_go_has_it(value))).collect()
        }
        other => other.clone(),
    }
}

#[tokio::test]
async fn a_file_is_read_as_kubectl_reads_it_or_is_refused() {
    let seeds = std::env::var("SEEDS").map_or(3000, |seeds| seeds.parse().unwrap());
    let files = Folder::new();
    for seed in 0..seeds {
        files.write(&format!("in/{seed}.yaml"), file(seed));
    }
    let args = ["label", "--local", "-ojson", "-f", &files.path("in"), "read=yes"];
    let kubectl = Ran::of(need!(program("kubectl")), &args, "").await;
    let mut theirs = BTreeMap::<u64, Vec<Value>>::new();
    for object in serde_json::Deserializer::from_str(&kubectl.out).into_iter::<Value>() {
        let mut object = object.unwrap();
        object["metadata"].as_object_mut().unwrap().remove("labels");
        let Some(name) = object["metadata"]["name"].as_str() else { continue };
        let seed = name[1..].split('-').next().unwrap().parse().unwrap();
        theirs.entry(seed).or_default().push(as_go_has_it(&object));
    }
    let mut agreed = 0;
    let mut refused = 0;
    let mut wrong = Vec::new();
    for seed in 0..seeds {
        let theirs = theirs.remove(&seed).unwrap_or_default();
        let has_failed = kubectl.err.contains(&format!("/{seed}.yaml"));
        let read = Reader::new(Dialect::Kubectl)
            .all(&SourceFile { name: String::new(), bytes: file(seed).into() });
        let ours = read.map(|all| Vec::from_iter(all.iter().map(|it| as_go_has_it(&it.value))));
        match ours {
            Ok(ours) if ours == theirs => agreed += 1,
            // kubectl applies what it has read before an error, and exits with that error.
            Ok(ours) if has_failed && theirs.iter().all(|object| ours.contains(object)) => {}
            // `check` refuses what is no Kubernetes object.
            Ok(ours)
                if ours
                    .iter()
                    .any(|it| !it["kind"].is_string() || !it["metadata"]["name"].is_string()) => {}
            Ok(ours) => wrong.push(format!(
                "seed {seed}: {:?}\n  check:   {}\n  kubectl: {}",
                file(seed),
                json!(ours),
                json!(theirs)
            )),
            Err(_) if !has_failed => refused += 1,
            Err(_) => {}
        }
    }
    assert!(
        wrong.is_empty(),
        "{} differ:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(12)].join("\n")
    );
    say(&format!(
        "{agreed} of {seeds} odd files are read as kubectl reads them; check refuses {refused} that kubectl takes"
    ));
    // Refusing every file would agree with kubectl too.
    assert!(agreed > 2 * refused, "{agreed}");
}

const HOST_POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers: [{name: a, image: b, command: [tar, -xf, -]}]\n";

#[tokio::test]
async fn no_file_hides_a_pod_or_a_field() {
    let no_host =
        policy("no-host", json!({"validations": requiring("!has(object.spec.hostNetwork)")}))
            .to_string();
    let violating = format!("{HOST_POD}  hostNetwork: true\n");
    let wrapped = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "items": [manifest(&violating)]});
    for (input, expected) in [
        (format!("{violating}---# Next\n{HOST_POD}"), vec![false, true]),
        (format!("{HOST_POD}# note\u{85}  hostNetwork: true\n"), vec![false]),
        (wrapped.to_string(), vec![false]),
        (documents([wrapped]), vec![false]),
    ] {
        let allowed =
            Vec::from_iter(outcomes(&no_host, &input).await.iter().map(|it| it["allowed"] == true));
        assert_eq!(allowed, expected, "{input}");
    }
    for (input, cause) in [
        (
            format!("{HOST_POD}# note\u{2028}  hostNetwork: true\n"),
            "-:6: kubectl takes the invisible U+2028",
        ),
        (format!("{HOST_POD}...\n{HOST_POD}"), "-:7: kubectl would not read this document"),
    ] {
        let ran = check(&no_host, input, &[]).await;
        assert_eq!((ran.code, ran.out.as_str()), (2, ""));
        assert_contains(&ran.err, cause);
    }
}

#[tokio::test]
async fn aliases_are_bounded_for_the_whole_run() {
    let levels = |count: usize| {
        let level =
            |n: usize| format!("l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 10].join(","));
        format!("---\n{HOST_POD}l0: &l0 {{a: b}}\n{}", String::from_iter((1..=count).map(level)))
    };
    for (input, cause) in
        [(levels(9), "this document too large"), (levels(3).repeat(200), "too large together")]
    {
        let ran = check(shipped("team-label"), input, &[]).await;
        assert_eq!((ran.code, ran.out.as_str()), (2, ""));
        assert_contains(&ran.err, cause);
    }
}

#[tokio::test]
async fn kustomizations_are_passed_over_and_helms_templates_are_named() {
    let files = Folder::new();
    files.write("policies/team.yaml", shipped("team-label"));
    for folder in ["policies", "app"] {
        files.write(&format!("{folder}/kustomization.yaml"), "resources: [a.yaml]\n");
    }
    let rendered = format!(
        "---\n# Source: shop/templates/empty.yaml\n---\n# Source: shop/templates/pod.yaml\n{HOST_POD}---\n{HOST_POD}"
    );
    files.write("app/rendered.yaml", rendered);
    let run = async |format: &str| {
        crate::harness::usher(
            &["check", "-o", format, "--policies", &files.path("policies"), &files.path("app")],
            "",
        )
        .await
    };
    let templates =
        Vec::from_iter(run("json").await.json_lines().iter().map(|it| it["template"].clone()));
    assert_eq!(templates, [json!("shop/templates/pod.yaml"), Value::Null]);
    assert_contains(
        &run("text").await.out,
        "rendered.yaml:5: Pod default/a (shop/templates/pod.yaml): refused",
    );
}
