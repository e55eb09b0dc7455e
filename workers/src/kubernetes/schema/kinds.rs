//! The schemas of kinds: Kubernetes 1.34's own, a cluster's, and those of definitions.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde_json::Value;

use super::{Schema, go_type_name};

/// How many types may refer to each other in a row: several times as many as in any real kind.
const MAX_REFERENCES: usize = 48;

/// Schemas by `apiVersion/kind`. The built-in ones also hold the types that these refer to.
#[derive(Clone, Debug, Default)]
pub struct Schemas(BTreeMap<String, Arc<Schema>>);

impl Schemas {
    /// Kubernetes' own kinds. A test keeps the file equal to what a real API server publishes, and
    /// to what it makes of absent and zero fields.
    pub(crate) fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Schemas> = LazyLock::new(|| {
            let lines = include_str!("built-in.jsonl").lines();
            let types =
                lines.filter_map(|line| serde_json::from_str::<(String, Schema)>(line).ok());
            let named = |(name, schema): (String, Schema)| {
                (name.clone(), Schema { go_type: Some(name), ..schema })
            };
            Schemas(Linker::link_all(types.map(named).collect()))
        });
        &BUILT_IN
    }

    pub(crate) fn of_kind(&self, api_version: &str, kind: &str) -> Option<&Arc<Schema>> {
        self.named(&[api_version, kind].join("/"))
    }

    pub(super) fn named(&self, name: &str) -> Option<&Arc<Schema>> {
        self.0.get(name)
    }

    /// Adds the kinds that a CustomResourceDefinition defines.
    pub(crate) fn add_definition(&mut self, definition: &Value) {
        let text =
            |pointer: &str| definition.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        for version in definition["spec"]["versions"].as_array().into_iter().flatten() {
            let name = version["name"].as_str().unwrap_or_default();
            let schema =
                Schema::from_openapi(&version["schema"]["openAPIV3Schema"]).with_metadata();
            let key = format!("{}/{name}/{}", text("/spec/group"), text("/spec/names/kind"));
            self.0.insert(key, Arc::new(schema));
        }
    }

    /// The kinds in the `components.schemas` that a cluster publishes for one API version.
    pub fn published(components: impl Iterator<Item = (String, Value)>) -> Self {
        let mut types = BTreeMap::new();
        let mut kinds = Vec::new();
        for (name, published) in components {
            let go_type = go_type_name(&name);
            let name = go_type.unwrap_or(&name);
            let mut schema = Schema::from_openapi(&published);
            schema.go_type = go_type.map(String::from);
            go_type
                .and_then(|name| Self::built_in().named(name))
                .inspect(|it| schema.decode_as(it));
            types.insert(name.to_owned(), schema);
            kinds.extend(kind_key(&published).map(|key| (key, name.to_owned())));
        }
        let linked = Linker::link_all(types);
        let schema_of = |(key, name): (String, String)| Some((key, linked.get(&name)?.clone()));
        Self(kinds.into_iter().filter_map(schema_of).collect())
    }

    pub fn extend(&mut self, more: &Self) {
        self.0.extend(more.0.clone());
    }
}

/// The `apiVersion/kind` of a published type that is a kind.
fn kind_key(published: &Value) -> Option<String> {
    let [only] = published["x-kubernetes-group-version-kind"].as_array()?.as_slice() else {
        return None;
    };
    let parts = ["group", "version", "kind"].map(|key| only[key].as_str().unwrap_or_default());
    Some(parts.join("/").trim_start_matches('/').to_owned())
}

impl Schema {
    /// Takes over what OpenAPI does not tell: most defaults, and which zero values are dropped.
    fn decode_as(&mut self, built_in: &Self) {
        for (name, field) in &mut self.fields {
            if let Some(known) = built_in.fields.get(name) {
                field.default.clone_from(&known.default);
                field.drops_zero = known.drops_zero;
            }
        }
    }
}

/// Gives each reference among some types its target.
struct Linker {
    unlinked: BTreeMap<String, Schema>,
    linked: BTreeMap<String, Arc<Schema>>,
}

impl Linker {
    fn link_all(types: BTreeMap<String, Schema>) -> BTreeMap<String, Arc<Schema>> {
        let names = Vec::from_iter(types.keys().cloned());
        let mut linker = Self { unlinked: types, linked: BTreeMap::new() };
        for name in names {
            linker.link(&name, 0);
        }
        linker.linked
    }

    /// `None` for a type that is unknown, or is being linked further up.
    fn link(&mut self, name: &str, depth: usize) -> Option<Arc<Schema>> {
        if depth < MAX_REFERENCES
            && let Some(mut schema) = self.unlinked.remove(name)
        {
            self.link_parts(&mut schema, depth + 1);
            self.linked.insert(name.to_owned(), Arc::new(schema));
        }
        self.linked.get(name).cloned()
    }

    fn link_parts(&mut self, schema: &mut Schema, depth: usize) {
        if let Some(name) = &schema.reference {
            schema.target = self.link(name, depth);
        }
        for part in schema.fields.values_mut().chain(&mut schema.each) {
            self.link_parts(part, depth);
        }
    }
}
