//! A schema as CEL's linter takes it.

use std::sync::Arc;

use usher_cel::{Form, Shape};

use super::{QUANTITY, Schema};

impl Schema {
    pub(crate) fn shape(&self) -> Arc<Shape> {
        match &self.target {
            Some(target) if self.atomic => {
                Arc::new(Shape { is_atomic: true, ..Shape::clone(&target.shape()) })
            }
            Some(target) => target.shape(),
            None => self.shape.get_or_init(|| Arc::new(self.own_shape())).clone(),
        }
    }

    fn own_shape(&self) -> Shape {
        let go_type = self.go_type.as_deref().unwrap_or_default();
        let form = match (self.json_type.as_deref(), &self.each) {
            _ if go_type == QUANTITY => Form::Quantity,
            (Some("boolean"), _) => Form::Bool,
            (Some("integer"), _) => Form::Int,
            (Some("string"), _) => Form::String,
            (Some("array"), Some(item)) => Form::List(item.shape()),
            (Some("object"), Some(value)) if self.fields.is_empty() => Form::Map(value.shape()),
            _ if self.fields.is_empty() => Form::Any,
            _ => {
                let fields = self.fields.iter().map(|(name, field)| (name.clone(), field.shape()));
                Form::Object { fields: fields.collect(), is_open: !self.is_closed() }
            }
        };
        let is_atomic = self.atomic || (matches!(form, Form::List(_)) && self.keys.is_none());
        Shape { name: go_type.rsplit('.').next().unwrap_or_default().into(), form, is_atomic }
    }
}
