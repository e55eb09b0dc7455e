//! Lists, maps and structs that are written out.

use cel::common::ast::{EntryExpr, IdedExpr, ListExpr, MapExpr, StructExpr};
use usher_eval::value::{Val, map};

use super::{
    CompileError,
    checker::{CheckResult, Checker, Typed},
    error::suggestion,
};
use crate::{
    program::node::{Element, Node},
    types::{Type, field_names, field_type, is_patch_type},
};

/// The types seen so far among a list's items, or among a map's keys or values.
#[derive(Default)]
struct ElementTypes {
    types: Vec<Type>,
    /// The type that covers all of `types`.
    joined: Option<Type>,
    /// Whether any element is not a literal.
    is_computed: bool,
}

impl<'s, 'a> Checker<'s, 'a> {
    pub(super) fn list(&mut self, list: &'s ListExpr) -> CheckResult<'a> {
        self.list_of(&list.elements, &list.optional_indices)
    }

    /// Checks a list of `items`, of which those at the sorted `optional_indices` are optional.
    pub(super) fn list_of(
        &mut self,
        items: &'s [IdedExpr],
        optional_indices: &[usize],
    ) -> CheckResult<'a> {
        let mut seen = ElementTypes::default();
        let mut elements = Vec::new();
        for (at, item) in items.iter().enumerate() {
            let optional = optional_indices.binary_search(&at).is_ok();
            elements.push(self.element(item, optional, &mut seen)?);
        }
        let node = match elements.iter().map(constant).collect::<Option<Vec<_>>>() {
            Some(items) => Node::Const(Val::List(self.arena.alloc_slice_copy(&items))),
            None => Node::List(self.arena.alloc_slice_copy(&elements)),
        };
        let is_literal = !seen.is_computed;
        let ty = Type::list(self.type_of(&seen));
        Ok(Typed { node, ty, is_literal, items: Some(seen.types) })
    }

    pub(super) fn map(&mut self, literal: &'s MapExpr) -> CheckResult<'a> {
        let mut keys = ElementTypes::default();
        let mut values = ElementTypes::default();
        let mut entries = Vec::new();
        for entry in &literal.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { continue };
            let key = self.element(&entry.key, false, &mut keys)?.value;
            entries.push((key, self.element(&entry.value, entry.optional, &mut values)?));
        }
        let constant_entry = |(key, value): &(Node<'a>, Element<'a>)| match key {
            Node::Const(key) => Some((*key, constant(value)?)),
            _ => None,
        };
        let node = match entries.iter().map(constant_entry).collect::<Option<Vec<_>>>() {
            Some(all) => Node::Const(Val::Map(map::arrange(self.arena.alloc_slice_copy(&all)))),
            None => Node::Map(None, self.arena.alloc_slice_copy(&entries)),
        };
        let is_literal = !keys.is_computed && !values.is_computed;
        let ty = Type::map(self.type_of(&keys), self.type_of(&values));
        Ok(Typed { is_literal, ..Typed::new(node, ty) })
    }

    pub(super) fn object(&mut self, id: u64, object: &'s StructExpr) -> CheckResult<'a> {
        let name = object.type_name.trim_start_matches('.');
        if !(self.scope.patch_types && is_patch_type(name)) {
            let message = format!("undeclared reference to '{name}'");
            return Err(self.error_before(id, name.len(), &message));
        }
        self.info.portable = false;
        self.lint_change(id, object);
        let mut fields = Vec::new();
        for entry in &object.entries {
            let EntryExpr::StructField(field) = &entry.expr else { continue };
            let Some(wanted) = field_type(name, &field.field) else {
                let hint = suggestion(&field.field, field_names(name));
                let message = format!("undefined field '{}' of {name}{hint}", field.field);
                return Err(self.error_before(entry.id, field.field.len(), &message));
            };
            let mut seen = ElementTypes::default();
            let value = self.element(&field.value, field.optional, &mut seen)?;
            let given = self.type_of(&seen);
            self.require(field.value.id, &wanted, &given)?;
            fields.push((Node::Const(Val::Str(self.arena.alloc_str(&field.field))), value));
        }
        let node =
            Node::Map(Some(self.arena.alloc_str(name)), self.arena.alloc_slice_copy(&fields));
        Ok(Typed::new(node, Type::Named(name.into())))
    }

    fn element(
        &mut self,
        expr: &'s IdedExpr,
        optional: bool,
        seen: &mut ElementTypes,
    ) -> Result<Element<'a>, CompileError> {
        let Typed { node, ty, is_literal, .. } = self.check(expr)?;
        let ty = match ty {
            Type::Optional(inner) if optional => (*inner).clone(),
            other if optional && !other.is_open() => {
                return Err(
                    self.error(expr.id, &format!("expected an optional but found '{other}'"))
                );
            }
            other => {
                // The API server fails on a `dyn` that is marked optional.
                self.info.portable &= !optional;
                other
            }
        };
        seen.is_computed |= !is_literal;
        seen.joined = Some(match seen.joined.take() {
            Some(so_far) => self.bindings.join(so_far, &ty),
            None => ty.clone(),
        });
        if let Some(first) = seen.types.first().filter(|first| **first != ty) {
            self.same_type_pairs.push([first.clone(), ty.clone()]);
        }
        seen.types.push(ty);
        Ok(Element { value: node, optional })
    }

    fn type_of(&mut self, seen: &ElementTypes) -> Type {
        seen.joined.clone().unwrap_or_else(|| self.bindings.fresh())
    }
}

fn constant<'a>(element: &Element<'a>) -> Option<Val<'a>> {
    match element {
        Element { value: Node::Const(value), optional: false } => Some(*value),
        _ => None,
    }
}
