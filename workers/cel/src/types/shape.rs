//! What a schema says of a value. Only linting uses it: a policy loads whatever its schemas say.

use std::{collections::BTreeMap, sync::Arc};

use super::Type;

/// The type of one part of an object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// What messages call it, such as `PodSpec`.
    pub name: String,
    pub form: Form,
    /// Whether an apply configuration may not change it.
    pub is_atomic: bool,
}

/// The kinds of value that a schema tells apart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Any,
    Bool,
    Int,
    String,
    /// It is read as a string, and may be written as a number too.
    Quantity,
    List(Arc<Shape>),
    Map(Arc<Shape>),
    /// Declared fields. An open object may have others too.
    Object {
        fields: BTreeMap<String, Arc<Shape>>,
        is_open: bool,
    },
}

impl Shape {
    /// The shape of a value that is of either shape. It has every field that either has.
    pub fn union(a: &Arc<Self>, b: &Arc<Self>) -> Arc<Self> {
        if a == b {
            return a.clone();
        }
        let form = match (&a.form, &b.form) {
            (Form::List(a), Form::List(b)) => Form::List(Self::union(a, b)),
            (Form::Map(a), Form::Map(b)) => Form::Map(Self::union(a, b)),
            (Form::Object { .. }, Form::Object { .. }) => {
                let field = |name: &str| match (a.field(name), b.field(name)) {
                    (Some(a), Some(b)) => Self::union(&a, &b),
                    (a, b) => a.or(b).unwrap_or_default(),
                };
                let names = a.field_names().chain(b.field_names());
                let fields = names.map(|name| (name.to_owned(), field(name))).collect();
                Form::Object { fields, is_open: a.is_open() || b.is_open() }
            }
            (Form::Bool, Form::Bool) => Form::Bool,
            (Form::Int, Form::Int) => Form::Int,
            (Form::String, Form::String) => Form::String,
            _ => Form::Any,
        };
        let mut names = Vec::from_iter(a.name.split(" or ").chain(b.name.split(" or ")));
        names.sort_unstable();
        names.dedup();
        names.retain(|name| !name.is_empty());
        Arc::new(Self { name: names.join(" or "), form, is_atomic: a.is_atomic && b.is_atomic })
    }

    /// The shape of what is under this key. `None` if nothing can be.
    pub fn field(&self, name: &str) -> Option<Arc<Self>> {
        match &self.form {
            Form::Object { fields, is_open } => {
                fields.get(name).cloned().or_else(|| is_open.then(Arc::default))
            }
            Form::Map(value) => Some(value.clone()),
            Form::Any => Some(Arc::default()),
            _ => None,
        }
    }

    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        let fields = if let Form::Object { fields, .. } = &self.form { Some(fields) } else { None };
        fields.into_iter().flat_map(BTreeMap::keys).map(String::as_str)
    }

    /// The type that an expression which reads it has.
    pub(crate) fn to_type(self: &Arc<Self>) -> Type {
        match &self.form {
            Form::Any => Type::Dyn,
            Form::Bool => Type::Bool,
            Form::Int => Type::Int,
            Form::String | Form::Quantity => Type::String,
            Form::List(item) => Type::list(item.to_type()),
            Form::Map(value) => Type::map(Type::String, value.to_type()),
            Form::Object { .. } => Type::Object(self.clone()),
        }
    }

    fn is_open(&self) -> bool {
        matches!(self.form, Form::Object { is_open: true, .. })
    }
}
