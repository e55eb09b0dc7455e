//! Resolves identifiers, and the fields selected from them.

use cel::common::ast::{Expr, IdedExpr, SelectExpr};
use usher_eval::value::Val;

use super::{
    CompileError,
    checker::{CheckResult, Checker, Typed},
    cluster::LOOKUP_USAGE,
    error::suggestion,
};
use crate::{
    program::node::{Field, Node, Path, Root},
    runtime::{Cause, InputName},
    types::{Type, field_names, field_type, is_patch_type},
};

const TYPE_NAMES: [&str; 15] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
    "google.protobuf.Duration",
    "google.protobuf.Timestamp",
    "net.CIDR",
    "net.IP",
];

/// The way in which a field is selected.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// `a.b`
    Plain,
    /// `a.?b`
    Optional,
    /// `has(a.b)`
    Presence,
}

/// The expression as a dotted name such as `a.b.c`, if it is nothing more.
pub(super) fn dotted_name(expr: &IdedExpr) -> Option<String> {
    match &expr.expr {
        Expr::Ident(name) => Some(name.trim_start_matches('.').to_owned()),
        Expr::Select(select) => Some(dotted_name(&select.operand)? + "." + &select.field),
        _ => None,
    }
}

impl<'s, 'a> Checker<'s, 'a> {
    pub(super) fn identifier(&mut self, id: u64, name: &str) -> CheckResult<'a> {
        let name = name.trim_start_matches('.');
        if let Some((slot, ty)) = self.local(name) {
            let ty = ty.clone();
            let node = self.bound_name(id, slot)?.unwrap_or(Node::at(Root::Local(slot)));
            return Ok(Typed::new(node, ty));
        }
        match self.scope.inputs().find(|input| input.name() == name) {
            Some(InputName::Authorizer) => Ok(self.authorizer()),
            Some(InputName::Lookups) => Err(self.error(id, LOOKUP_USAGE)),
            Some(input) => Ok(self.input(input)),
            None => self.type_named(name).ok_or_else(|| self.error(id, &self.undeclared(name))),
        }
    }

    fn local(&self, name: &str) -> Option<(usize, &Type)> {
        let mut innermost_first = self.locals.iter().enumerate().rev();
        innermost_first.find(|(_, local)| local.0 == name).map(|(slot, local)| (slot, &local.1))
    }

    fn input(&mut self, input: InputName) -> Typed<'a> {
        self.info.reads |= input.bit();
        self.info.portable &=
            matches!(input, InputName::Object | InputName::OldObject | InputName::Request);
        let name = match input {
            InputName::Request => "AdmissionRequest",
            InputName::NamespaceObject => "Namespace",
            InputName::Exceptions => "Exceptions",
            _ => return Typed::new(Node::at(Root::InputName(input)), self.type_of_input(input)),
        };
        // Kyverno hides nothing, so as a whole the input is not what Kubernetes would give.
        let is_whole = self.scope.kyverno.is_some();
        self.info.portable &= !is_whole;
        let node = if is_whole { Node::at(Root::InputName(input)) } else { Node::Trimmed(input) };
        Typed::new(node, Type::Named(name.into()))
    }

    fn type_named(&mut self, name: &str) -> Option<Typed<'a>> {
        let is_patch_type = self.scope.patch_types && is_patch_type(name);
        self.info.portable &= !is_patch_type;
        (is_patch_type || TYPE_NAMES.contains(&name))
            .then(|| Typed::literal(Val::Type(self.arena.alloc_str(name)), Type::Meta))
    }

    fn undeclared(&self, name: &str) -> String {
        let is_in_dialect =
            |input: &InputName| *input != InputName::Exceptions || self.scope.kyverno.is_some();
        match name {
            "variables" => "'variables' must be followed by the name of a variable".into(),
            _ if self.is_kyverno_object(name) => {
                format!("'{name}' must be followed by a call of one of its functions")
            }
            _ if InputName::ALL.into_iter().filter(is_in_dialect).any(|it| it.name() == name) => {
                format!("undeclared reference to '{name}': it is not available here")
            }
            _ => {
                let inputs = self.scope.inputs().map(|input| -> &str { input.name() });
                let known = self.locals.iter().map(|local| local.0).filter(|name| !name.is_empty());
                let known = known.chain(inputs);
                let hint = suggestion(name, known.chain(["variables"]));
                format!("undeclared reference to '{name}'{hint}")
            }
        }
    }

    pub(super) fn selection(
        &mut self,
        whole: &IdedExpr,
        select: &'s SelectExpr,
    ) -> CheckResult<'a> {
        match dotted_name(whole).and_then(|name| self.type_named(&name)) {
            Some(named) => Ok(named),
            None => self.field(whole.id, &select.operand, &select.field, Access::Plain),
        }
    }

    pub(super) fn field(
        &mut self,
        id: u64,
        of: &'s IdedExpr,
        name: &str,
        access: Access,
    ) -> CheckResult<'a> {
        if matches!(&of.expr, Expr::Ident(root) if root == "variables" && self.local(root).is_none())
        {
            let variable = self.variable(id, name)?;
            return match access {
                Access::Plain => Ok(variable),
                Access::Optional => self.apply(id, "optional.of", false, vec![variable]),
                Access::Presence => Ok(Typed::new(Node::Const(Val::Bool(true)), Type::Bool)),
            };
        }
        if (name, access) == ("requestResource", Access::Plain)
            && self.is_input(of, InputName::Authorizer)
        {
            return Ok(self.request_resource());
        }
        let was_portable = self.info.portable;
        let Typed { node, ty: container, .. } = self.check(of)?;
        if self.is_input(of, InputName::Request) {
            // Its declared fields are the same in every dialect.
            self.info.portable = was_portable;
        }
        let (ty, is_optional) = match &container {
            Type::Optional(inner) => (self.type_of_field(id, inner, name)?, true),
            plain => (self.type_of_field(id, plain, name)?, access == Access::Optional),
        };
        let ty = if is_optional { Type::optional(ty) } else { ty };
        let node = untrimmed(node, &container, name);
        let name = &*self.arena.alloc_str(name);
        Ok(match access {
            Access::Presence => Typed::new(Node::Has(node.into_path(self.arena), name), Type::Bool),
            Access::Optional => {
                let operands = self.arena.alloc([node, Node::Const(Val::Str(name))]);
                Typed::new(Node::Index { operands, optional: true }, ty)
            }
            Access::Plain => Typed::new(self.select(node, name), ty),
        })
    }

    fn select(&self, from: Node<'a>, name: &'a str) -> Node<'a> {
        // Each step copies the fields so far, so a very long path is made of shorter ones.
        const MAX_FIELDS: usize = 12;
        let (root, fields) = match from.into_path(self.arena) {
            Path { root, fields } if fields.len() < MAX_FIELDS => (root, fields),
            _ => (Root::Computed(self.arena.alloc(from)), &[][..]),
        };
        let field = Field { name, missing: self.arena.alloc(Cause::NoKey(Val::Str(name))) };
        Node::Path(Path { root, fields: self.arena.alloc_slice_copy(&[fields, &[field]].concat()) })
    }

    fn type_of_field(
        &mut self,
        id: u64,
        container: &Type,
        name: &str,
    ) -> Result<Type, CompileError> {
        match container {
            Type::Map(parts) => Ok(parts[1].clone()),
            Type::Named(object) => field_type(object, name).ok_or_else(|| {
                let hint = suggestion(name, field_names(object));
                self.error(id, &format!("undefined field '{name}' of {object}{hint}"))
            }),
            Type::Object(shape) => Ok(self.type_of_schema_field(id, shape, name)),
            open if open.is_open() => self.require(id, open, &Type::Dyn).map(|()| Type::Dyn),
            other => {
                Err(self.error(id, &format!("type '{other}' does not support field selection")))
            }
        }
    }

    fn variable(&mut self, id: u64, name: &str) -> CheckResult<'a> {
        let variables = self.scope.variables();
        let Some((index, variable)) = variables.iter().enumerate().rfind(|v| *v.1.name == *name)
        else {
            let hint = suggestion(name, variables.iter().map(|variable| &*variable.name));
            return Err(self.error(id, &format!("undefined variable '{name}'{hint}")));
        };
        let info = variable.program.info();
        self.record_depth(id, info.depth)?;
        self.info.reads |= info.reads;
        self.info.cluster_reads.extend(&info.cluster_reads);
        self.info.resolves_instancetypes |= info.resolves_instancetypes;
        self.info.reads_clock |= info.reads_clock;
        self.info.uses_variables = true;
        self.info.portable = false;
        Ok(Typed::new(Node::at(Root::Variable(index)), info.result.of_variable()))
    }
}

/// Rewrites `node` to read the input as it came, if `field` is a declared field. No declared field
/// is hidden, so trimming the input would be wasted.
fn untrimmed<'a>(node: Node<'a>, container: &Type, field: &str) -> Node<'a> {
    match node {
        _ if !matches!(container, Type::Named(_)) || field == "metadata" => node,
        Node::Trimmed(input) => Node::at(Root::InputName(input)),
        Node::Path(Path { root: Root::Computed(Node::Trimmed(input)), fields }) => {
            Node::Path(Path { root: Root::InputName(*input), fields })
        }
        other => other,
    }
}
