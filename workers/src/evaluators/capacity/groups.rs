//! `groupBy` and `limits`: which group an object is in, and how much that group may use.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use usher_cel::{
    Expect, InputName, Inputs, Scope,
    json::{Document, Json},
};
use usher_proto::capacity::{Amount, CapacitySpec};

use super::measure::literal;
use crate::{
    kubernetes::{
        FieldMask,
        field::{FieldError, FieldPath},
    },
    ledger::usage::Bucket,
    policy::expression::{Expression, Failure, Stage},
    runtime::{Context, Interrupted},
};

/// A tenth of Kubernetes' limit for one expression, since the leader evaluates it in bulk.
const BUDGET: u64 = 100_000;
/// A group's name goes into its ledger and into a metric's label.
const MAX_NAME_BYTES: usize = 253;

/// How a policy sorts objects into groups.
pub struct Grouping {
    scope: Scope,
    expression: Expression,
    /// The fields of an object that the expression reads. The leader keeps only these, to sort the
    /// object again when its Namespace changes.
    fields: FieldMask,
    limit: Amount,
    limits: BTreeMap<String, Amount>,
}

/// Why an object is in no group.
#[derive(Debug, thiserror::Error)]
pub(super) enum GroupError {
    #[error(transparent)]
    Failed(#[from] Failure),
    #[error("expression '{0}' gave no string of at most {MAX_NAME_BYTES} bytes")]
    NotAName(String),
}

/// The group of each bucket, with the Namespace that it was worked out from.
#[derive(Default)]
pub struct GroupCache(HashMap<Bucket, (Option<Arc<Document>>, GroupName)>);

/// A group's name, or why `groupBy` has given none.
type GroupName = Result<String, String>;

/// What the stored objects use, by group.
#[derive(Default)]
pub struct GroupTotals {
    pub used: BTreeMap<String, Amount>,
    /// The namespace of some objects that are in no group, and why.
    pub failure: Option<(String, String)>,
}

impl Grouping {
    pub(super) fn compile(spec: &CapacitySpec, at: &FieldPath) -> Result<Option<Self>, FieldError> {
        let Some(source) = &spec.group_by else {
            return at
                .field("limits")
                .require(spec.limits.is_empty(), "needs groupBy")
                .map(|()| None);
        };
        let group_by_at = at.field("groupBy");
        group_by_at
            .require(spec.nodes.is_none(), "does not go with nodes; give each group a limit")?;
        let limit = spec.limit.as_ref().ok_or_else(|| {
            group_by_at
                .error("needs limit, for each group that limits does not name; 0 refuses those")
        })?;
        let scope = Scope::new(&[InputName::Object, InputName::NamespaceObject]);
        let expression =
            Expression::compile_for_stored(&scope, source, Expect::String, &group_by_at)?;
        let mut fields = FieldMask::default();
        let paths = usher_cel::fields_read(source, InputName::Object)
            .map_err(|it| group_by_at.error(it))?;
        paths.iter().for_each(|path| fields.keep(path));
        let limits = spec.limits.iter().map(|(group, limit)| {
            Ok((group.clone(), literal(limit, &at.field("limits").field(group))?))
        });
        let limits = limits.collect::<Result<_, _>>()?;
        Ok(Some(Self {
            scope,
            expression,
            fields,
            limit: literal(limit, &at.field("limit"))?,
            limits,
        }))
    }

    pub(super) fn reads_namespace(&self) -> bool {
        self.expression.program.reads(InputName::NamespaceObject)
    }

    pub(super) fn limit_of(&self, group: &str) -> Amount {
        self.limits.get(group).copied().unwrap_or(self.limit)
    }

    /// As much of an object as its group depends on, as JSON.
    pub(super) fn fields_of(&self, object: Json<'_>) -> Arc<str> {
        self.fields.apply(object).into()
    }

    pub(super) fn group_of(
        &self,
        object: Json<'_>,
        namespace_object: Json<'_>,
        context: &Context<'_>,
    ) -> Result<Result<String, GroupError>, Interrupted> {
        let inputs = Inputs { object, namespace_object, ..Inputs::default() };
        let evaluated = Stage::new(context, &self.scope, &inputs, BUDGET).eval(&self.expression)?;
        Ok(evaluated.map_err(GroupError::from).and_then(|value| {
            let name = value.as_str().filter(|name| name.len() <= MAX_NAME_BYTES);
            name.map(String::from)
                .ok_or_else(|| GroupError::NotAName(self.expression.source.clone()))
        }))
    }

    /// Adds up `sums` by group. The expression runs only for what has changed since `cache` was
    /// last used.
    pub fn totals<'a>(
        &self,
        sums: impl Iterator<Item = (&'a Bucket, &'a Amount)>,
        namespaces: &HashMap<String, Arc<Document>>,
        cache: &mut GroupCache,
    ) -> GroupTotals {
        let mut totals = GroupTotals::default();
        let mut earlier = std::mem::take(&mut cache.0);
        for (bucket, amount) in sums {
            let (name, fields) = bucket;
            let namespace = namespaces.get(&**name);
            // A Namespace that the watch has yet to show is no failure of the expression's.
            if namespace.is_none() && !name.is_empty() && self.reads_namespace() {
                continue;
            }
            let (_, group) = cache.0.entry(bucket.clone()).or_insert_with(|| {
                let is_current = |(known, _): &(Option<Arc<Document>>, _)| {
                    known.as_ref().map(Arc::as_ptr) == namespace.map(Arc::as_ptr)
                };
                let sort =
                    || (namespace.cloned(), self.group_of_stored(fields.as_deref(), namespace));
                earlier.remove(bucket).filter(is_current).unwrap_or_else(sort)
            });
            match group {
                Ok(group) => {
                    let used = totals.used.entry(group.clone()).or_default();
                    *used = *used + *amount;
                }
                Err(error) => {
                    _ = totals.failure.get_or_insert_with(|| (name.to_string(), error.clone()))
                }
            }
        }
        totals
    }

    fn group_of_stored(
        &self,
        fields: Option<&str>,
        namespace: Option<&Arc<Document>>,
    ) -> Result<String, String> {
        let object =
            Document::parse(fields.unwrap_or_default().as_bytes()).map_err(|it| it.to_string())?;
        let namespace = namespace.map_or(Json::null(), |namespace| namespace.root());
        let group =
            Context::uninterrupted(|context| self.group_of(object.root(), namespace, context));
        group.map_err(|it| it.to_string())?.map_err(|it| it.to_string())
    }
}
