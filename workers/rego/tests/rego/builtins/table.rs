//! Usher has each of OPA's functions, or refuses it by name.

use serde_json::Value as Json;
use usher_rego::{CompileErrorKind, Version};

use crate::support::{compile, opa};

/// What the names of the functions that docs/rego.md lists as refused start with.
const REFUSED: &[&str] = &[
    "crypto.parse_private_keys",
    "crypto.x509.",
    "graphql.",
    "http.send",
    "internal.print",
    "internal.test_case",
    "io.jwt.",
    "json.match_schema",
    "json.verify_schema",
    "net.lookup_ip_addr",
    "opa.runtime",
    "providers.aws.",
    "rand.intn",
    "rego.",
    "strings.render_template",
    "uuid.rfc4122",
];

#[test]
fn each_function_of_opa_is_there_or_is_refused_by_name() {
    let Some(mut opa) = opa("each_function_of_opa_is_there_or_is_refused_by_name") else { return };
    let output = opa.args(["capabilities", "--current"]).output().unwrap();
    let capabilities: Json = serde_json::from_slice(&output.stdout).unwrap();
    let mut present = 0;
    for builtin in capabilities["builtins"].as_array().unwrap() {
        let name = builtin["name"].as_str().unwrap();
        let arity = builtin["decl"]["args"].as_array().map_or(0, Vec::len);
        let load = |version, arity| {
            let head = if version == Version::V1 { "p if" } else { "p" };
            compile(version, &format!("{head} {{ {name}({}) }}", vec!["input"; arity].join(", ")))
        };
        if REFUSED.iter().any(|start| name.starts_with(start)) {
            let error = load(Version::V0, arity).expect_err(name);
            assert_eq!(error.kind, CompileErrorKind::UnknownFunction(name.to_owned()));
            assert!(error.message.contains("not supported"), "{error}");
        } else if !["assign", "eq"].contains(&name) {
            assert_eq!(load(Version::V0, arity).err(), None);
            assert_eq!(load(Version::V1, arity).is_err(), builtin["deprecated"] == true, "{name}");
            assert!(arity == 0 || load(Version::V0, arity - 1).is_err(), "{name}");
            assert!(name == "print" || load(Version::V0, arity + 2).is_err(), "{name}");
            present += 1;
        }
    }
    assert_eq!(present, 159);
}
