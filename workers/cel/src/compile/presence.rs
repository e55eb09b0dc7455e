//! Proves that a condition cannot fail as long as certain fields are present. It knows only the
//! usual ways to write a condition, and takes anything else to be able to fail.

use std::collections::BTreeSet;

use cel::common::ast::{CallExpr, Expr, IdedExpr, LiteralValue, operators};

/// The fields that `condition` reads without testing for them first, as dotted paths. `None` if
/// it may fail even when all of them are present.
pub(super) fn required_fields(condition: &IdedExpr) -> Option<BTreeSet<String>> {
    let mut proof = Proof::default();
    proof.boolean(condition)?;
    Some(proof.required)
}

/// What is known of a value.
#[derive(Clone, Debug, PartialEq)]
enum Shape {
    Bool,
    Text,
    TextList,
    List,
    /// A map or an object, with its path.
    Map(String),
    Optional(Box<Shape>),
    Unknown,
}

/// The shape that Kubernetes guarantees for the field at `path`, if the field is present.
fn shape_at(path: &str) -> Shape {
    let segments: Vec<&str> = path.splitn(4, '.').collect();
    match segments.as_slice() {
        ["request"] | ["request", "userInfo" | "kind" | "resource"] => Shape::Map(path.into()),
        ["request", "dryRun"] => Shape::Bool,
        ["request", "userInfo", "groups"] => Shape::TextList,
        ["request", "name" | "namespace" | "operation" | "subResource"]
        | ["request", "userInfo", "username"]
        | ["request", "kind" | "resource", _] => Shape::Text,
        ["request", ..] => Shape::Unknown,
        [_] | [_, "metadata" | "spec"] | [_, "metadata", "labels" | "annotations"] => {
            Shape::Map(path.into())
        }
        [_, "kind" | "apiVersion"]
        | [_, "metadata", "name" | "namespace" | "generateName"]
        | [_, "metadata", "labels" | "annotations", _] => Shape::Text,
        _ => Shape::Unknown,
    }
}

/// The state of a walk over one condition. Its methods return `None` for a part that may fail.
#[derive(Default)]
struct Proof {
    required: BTreeSet<String>,
    /// Paths that the left sides of the enclosing `&&` and `||` have shown to be present.
    tested: Vec<String>,
    /// The variables of the enclosing loops, all of which run over texts.
    locals: Vec<String>,
}

impl Proof {
    fn shape(&mut self, expr: &IdedExpr) -> Option<Shape> {
        match &expr.expr {
            Expr::Literal(LiteralValue::Boolean(_)) => Some(Shape::Bool),
            Expr::Literal(LiteralValue::String(_)) => Some(Shape::Text),
            Expr::Literal(_) => Some(Shape::Unknown),
            Expr::Ident(name) if self.locals.contains(name) => Some(Shape::Text),
            Expr::Ident(name) if ["object", "oldObject", "request"].contains(&name.as_str()) => {
                Some(shape_at(name))
            }
            Expr::Select(select) => self.member(&select.operand, &select.field, false),
            Expr::List(list) if list.optional_indices.is_empty() => {
                let items: Option<Vec<Shape>> =
                    list.elements.iter().map(|item| self.shape(item)).collect();
                let all_text = items?.iter().all(|item| *item == Shape::Text);
                Some(if all_text { Shape::TextList } else { Shape::List })
            }
            Expr::Call(call) => match &call.target {
                Some(target) => self.method(target, call),
                None => self.operator(call),
            },
            _ => None,
        }
    }

    fn boolean(&mut self, expr: &IdedExpr) -> Option<Shape> {
        self.shape(expr).filter(|shape| *shape == Shape::Bool)
    }

    fn member(&mut self, container: &IdedExpr, name: &str, optional: bool) -> Option<Shape> {
        let (container, optional) = match self.shape(container)? {
            Shape::Optional(inner) => (*inner, true),
            plain => (plain, optional),
        };
        let Shape::Map(parent) = container else { return None };
        let path = format!("{parent}.{name}");
        let shape = shape_at(&path);
        if optional {
            return Some(Shape::Optional(Box::new(shape)));
        } else if !self.tested.contains(&path) {
            self.required.insert(path);
        }
        Some(shape)
    }

    fn operator(&mut self, call: &CallExpr) -> Option<Shape> {
        match (call.func_name.as_str(), call.args.as_slice()) {
            (operators::LOGICAL_NOT, [operand]) => self.boolean(operand),
            (name @ (operators::LOGICAL_AND | operators::LOGICAL_OR), [left, right]) => {
                self.boolean(left)?;
                let outer = self.tested.len();
                self.assume(left, name == operators::LOGICAL_AND);
                let shape = self.boolean(right);
                self.tested.truncate(outer);
                shape
            }
            (operators::EQUALS | operators::NOT_EQUALS, [left, right]) => {
                self.shape(left)?;
                self.shape(right).map(|_| Shape::Bool)
            }
            (operators::IN, [item, container]) => match (self.shape(item)?, self.shape(container)?)
            {
                (_, Shape::List | Shape::TextList) => Some(Shape::Bool),
                // An object itself may be null, which has no `in`.
                (Shape::Text, Shape::Map(path)) if path.contains('.') => Some(Shape::Bool),
                _ => None,
            },
            (operators::HAS, [IdedExpr { expr: Expr::Select(select), .. }]) => {
                self.member(&select.operand, &select.field, true).map(|_| Shape::Bool)
            }
            (operators::INDEX, [container, key]) => self.member(container, literal(key)?, false),
            (operators::OPT_SELECT | operators::OPT_INDEX, [container, key]) => {
                self.member(container, literal(key)?, true)
            }
            _ => None,
        }
    }

    fn method(&mut self, target: &IdedExpr, call: &CallExpr) -> Option<Shape> {
        match (self.shape(target)?, call.func_name.as_str(), call.args.as_slice()) {
            (Shape::Optional(_), "hasValue", []) => Some(Shape::Bool),
            (Shape::Optional(inner), "orValue", [default]) => {
                Some(if self.shape(default)? == *inner { *inner } else { Shape::Unknown })
            }
            (Shape::Text, "startsWith" | "endsWith" | "contains", [part]) => {
                (self.shape(part)? == Shape::Text).then_some(Shape::Bool)
            }
            // A literal pattern has been checked when it was compiled.
            (Shape::Text, "matches", [pattern]) => literal(pattern).map(|_| Shape::Bool),
            (
                Shape::TextList,
                "exists" | "all",
                [IdedExpr { expr: Expr::Ident(name), .. }, test],
            ) => {
                self.locals.push(name.clone());
                let shape = self.boolean(test);
                self.locals.pop();
                shape
            }
            _ => None,
        }
    }

    /// Notes the fields that are present if `condition` came out as `outcome`.
    fn assume(&mut self, condition: &IdedExpr, outcome: bool) {
        let Expr::Call(call) = &condition.expr else { return };
        let path = match (call.func_name.as_str(), call.args.as_slice(), outcome) {
            (operators::LOGICAL_NOT, [operand], _) => return self.assume(operand, !outcome),
            (operators::LOGICAL_AND, both, true) | (operators::LOGICAL_OR, both, false) => {
                return both.iter().for_each(|operand| self.assume(operand, outcome));
            }
            (operators::HAS, [field], true) => super::names::dotted_name(field),
            (operators::IN, [key, map], true) => super::names::dotted_name(map)
                .zip(literal(key))
                .map(|(map, key)| format!("{map}.{key}")),
            _ => None,
        };
        self.tested.extend(path);
    }
}

fn literal(expr: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &expr.expr { Some(text) } else { None }
}

#[cfg(test)]
mod tests {
    use crate::{compile::Expect, program::Scope, runtime::InputName};

    #[test]
    fn only_untested_fields_are_required() {
        let scope = Scope::new(&[InputName::Object, InputName::Request]);
        for (condition, expected) in [
            ("request.?name.orValue('') != 'a' // a comment", Some("")),
            ("object.?metadata.?labels[?'a/b.c'].orValue('').startsWith('x')", Some("")),
            ("request.namespace in ['a', 'b']", Some("request.namespace")),
            (
                "!request.userInfo.groups.exists(g, g.matches('^system:'))",
                Some("request.userInfo request.userInfo.groups"),
            ),
            (
                "object.metadata.labels['tier'] == 'prod'",
                Some("object.metadata object.metadata.labels object.metadata.labels.tier"),
            ),
            (
                "has(object.metadata.labels) && 'a' in object.metadata.labels && object.metadata.labels['a'] == ''",
                Some("object.metadata"),
            ),
            ("!has(object.spec) || object.spec == null", Some("")),
            ("has(object.spec) || object.spec == null", Some("object.spec")),
            ("object.spec.containers.all(c, c.name != '')", None),
            ("object.?spec.?replicas.orValue(1) > 1", None),
            ("object.?spec.?containers.?name.hasValue()", None),
            ("object.?data.orValue('').startsWith('a')", None),
            ("'a' in object", None),
        ] {
            let program = scope.compile(condition, Expect::Bool).unwrap();
            let fields =
                program.required_fields().map(|fields| fields.collect::<Vec<_>>().join(" "));
            assert_eq!(fields.as_deref(), expected, "{condition}");
        }
    }
}
