//! Compiles a policy's `lookups`.

use std::sync::Arc;

use usher_cel::json::Json;
use usher_proto::{lookup::LookupSpec, policy::ParamKind};

use super::keys::Keys;
use crate::{
    kubernetes::{
        FieldMask, Selector,
        field::{FieldError, FieldPath},
        names,
        resources::split_api_version,
    },
    objects::{
        ObjectQuery,
        index::{Content, IndexSpec, Source},
    },
    runtime::fingerprint,
};

/// Each lookup may take a watch and an index on every replica.
const MAX_LOOKUPS: usize = 16;
const MAX_FIELDS: usize = 64;
const MAX_PATH_LENGTH: usize = 32;
/// The fields of `metadata` that are kept whatever `fields` says.
const ALWAYS_KEPT: [&str; 4] = ["name", "namespace", "uid", "labels"];

/// One of a policy's lookups.
#[derive(Debug)]
pub(crate) struct Lookup {
    pub(crate) name: String,
    pub(crate) kind: ParamKind,
    /// The paths of `fields`.
    pub(crate) paths: Vec<Vec<String>>,
    /// The source of `keys`.
    pub(crate) keys: Option<String>,
    pub(crate) index: Arc<IndexSpec>,
}

pub(crate) fn compile(specs: &[LookupSpec]) -> Result<Vec<Lookup>, FieldError> {
    let at = FieldPath::spec().field("lookups");
    at.require(specs.len() <= MAX_LOOKUPS, "may hold at most 16 lookups")?;
    let compile = |(position, spec): (usize, &LookupSpec)| {
        let at = at.item(position);
        let is_unique = specs.iter().take(position).all(|earlier| earlier.name != spec.name);
        at.field("name").require(is_unique, "is used twice")?;
        Lookup::compile(spec, &at)
    };
    specs.iter().enumerate().map(compile).collect()
}

impl Lookup {
    fn compile(spec: &LookupSpec, at: &FieldPath) -> Result<Self, FieldError> {
        let LookupSpec { name, api_version, kind, selector, fields, keys } = spec;
        at.field("name")
            .require(names::is_identifier(name), "is not a CEL identifier such as allBudgets")?;
        let (group, version) = split_api_version(api_version);
        let is_api_version =
            (group.is_empty() || names::is_subdomain(group)) && names::is_namespace(version);
        at.field("apiVersion")
            .require(is_api_version, "is not an apiVersion such as v1 or policy/v1")?;
        at.field("kind").require(names::is_identifier(kind), "is not a kind such as Ingress")?;
        let labels = Selector::compile(selector.as_ref(), &at.field("selector"))?;
        let query = ObjectQuery { labels, ..ObjectQuery::all(api_version, kind) };
        let paths = parse_paths(fields.as_deref().unwrap_or_default(), &at.field("fields"))?;
        let keys_of = keys.as_ref().map(|source| Keys::compile(source, &at.field("keys")));
        let names_data = paths.iter().any(|path| path.first().is_some_and(|it| it == "data"));
        let index = IndexSpec {
            id: fingerprint(&(api_version, kind, selector, fields, keys)),
            filter: None,
            content: if fields.is_some() { Content::Fields(mask(&paths)) } else { Content::Whole },
            hides_data: (group, kind.as_str()) == ("", "Secret") && !names_data,
            keys_of: keys_of
                .transpose()?
                .map(|keys| Box::new(move |object: Json<'_>| keys.of_stored(object)) as _),
            source: Source::Kind(query.clone()),
        };
        Ok(Self {
            name: name.clone(),
            kind: query.kind,
            paths,
            keys: keys.clone(),
            index: index.into(),
        })
    }
}

fn parse_paths(fields: &[String], at: &FieldPath) -> Result<Vec<Vec<String>>, FieldError> {
    at.require(fields.len() <= MAX_FIELDS, "may hold at most 64 paths")?;
    let parse = |(position, text): (usize, &String)| {
        let path = FieldMask::parse_path(text).filter(|path| path.len() <= MAX_PATH_LENGTH);
        path.ok_or_else(|| {
            at.item(position).error("is not a path such as spec.rules.host or metadata.annotations['example.com/owner']")
        })
    };
    fields.iter().enumerate().map(parse).collect()
}

fn mask(paths: &[Vec<String>]) -> FieldMask {
    let mut mask = FieldMask::default();
    ALWAYS_KEPT.into_iter().for_each(|field| mask.keep(&["metadata", field]));
    paths.iter().for_each(|path| mask.keep(path));
    mask
}
