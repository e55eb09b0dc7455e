//! Finds the values that gave a condition its result.

use usher_eval::{
    json::Json,
    value::{Val, json_text, map},
};

use super::{Interpreter, loops::LoopRange};
use crate::program::{
    Program,
    node::{Loop, LoopKind, Node, Path, Root},
};

const MAX_READINGS: usize = 12;
/// How many steps of a loop are shown when no one step decides it.
const SHOWN_STEPS: usize = 3;

/// A value that an expression has read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    /// Where the value is, such as `object.spec.containers[1].image`.
    pub path: String,
    /// The value as JSON. `None` if it is absent.
    pub value: Option<String>,
}

/// Evaluates the parts of a condition again, and follows those that decide it.
pub(super) struct Explainer<'i, 'a> {
    interpreter: &'i mut Interpreter<'a>,
    /// The path of each loop variable's value, by its slot.
    local_paths: Vec<String>,
    readings: Vec<Reading>,
}

impl<'i, 'a> Explainer<'i, 'a> {
    pub(super) fn explain(
        interpreter: &'i mut Interpreter<'a>,
        program: &'a Program,
    ) -> Vec<Reading> {
        let mut explainer = Self { interpreter, local_paths: Vec::new(), readings: Vec::new() };
        explainer.program(program);
        explainer.readings
    }

    fn program(&mut self, program: &'a Program) {
        let locals = self.interpreter.cx.arena.alloc_slice_fill_copy(program.locals(), Val::Null);
        let outer_locals = std::mem::replace(&mut self.interpreter.locals, locals);
        let paths = vec![String::new(); program.locals()];
        let outer_paths = std::mem::replace(&mut self.local_paths, paths);
        self.node(program.root_as_written());
        self.interpreter.locals = outer_locals;
        self.local_paths = outer_paths;
    }

    fn node(&mut self, node: &Node<'a>) {
        if self.readings.len() >= MAX_READINGS || self.interpreter.cx.meter.charge(1).is_err() {
            return;
        }
        match node {
            Node::Const(_) | Node::Trimmed(_) => {}
            Node::Path(path) | Node::Is { path, .. } => self.path(path),
            Node::Has(path, field) => self.presence(path, field),
            Node::Index { operands, .. } => match self.path_of(node) {
                Some(path) => {
                    let value = self.interpreter.eval(node).ok();
                    self.record(path, value);
                }
                None => self.nodes(&**operands),
            },
            Node::Not(operand) | Node::OneOf(operand, _) => self.node(operand),
            Node::Logic { decisive, terms } => {
                match terms.iter().find(|term| self.gives(term, *decisive)) {
                    Some(deciding) => self.node(deciding),
                    None => self.nodes(terms),
                }
            }
            Node::Guarded(guarded) => self.nodes(guarded.terms),
            Node::Conditional(parts) => {
                let [condition, then, otherwise] = &**parts;
                let branch = if self.gives(condition, true) { then } else { otherwise };
                self.node(condition);
                self.node(branch);
            }
            Node::Equal { operands, .. } | Node::Otherwise { operands, .. } => {
                self.nodes(&**operands)
            }
            Node::Call(call) => self.nodes(call.args),
            Node::Regex(_, _, args) => self.nodes(args),
            Node::List(items) => items.iter().for_each(|item| self.node(&item.value)),
            Node::Map(_, entries) => entries.iter().for_each(|(_, it)| self.node(&it.value)),
            Node::Loop(each) => self.steps(each),
            Node::Bind(slot, body) => {
                self.interpreter.forget(*slot);
                self.node(body);
            }
            Node::Bound(_, value) => self.node(value),
        }
    }

    fn nodes(&mut self, nodes: &[Node<'a>]) {
        nodes.iter().for_each(|node| self.node(node));
    }

    fn gives(&mut self, condition: &Node<'a>, result: bool) -> bool {
        self.interpreter.test(condition).is_ok_and(|value| value == result)
    }

    fn path(&mut self, path: &Path<'a>) {
        let value = self.interpreter.walk(path).ok();
        match (self.text_of(path), &path.root) {
            (Some(text), root) => {
                self.record(text, value);
                // A variable that is a condition has reasons of its own.
                if let (Root::Variable(index), Some(Val::Bool(_))) = (root, value)
                    && let Some(variable) = self.interpreter.variables.get(*index)
                    && path.fields.is_empty()
                {
                    self.program(&variable.program);
                }
            }
            (None, Root::Computed(node)) => self.node(node),
            (None, _) => {}
        }
    }

    fn presence(&mut self, path: &Path<'a>, field: &str) {
        let Some(text) = self.text_of(path) else { return self.path(path) };
        let value = match self.interpreter.walk(path) {
            Ok(Val::Map(entries) | Val::Optional(Some(&Val::Map(entries)))) => {
                map::field(entries, field).copied()
            }
            _ => None,
        };
        self.record(selecting(&text, Val::Str(field)), value);
    }

    /// Explains the step that decides a loop or, if there is none, its first steps.
    fn steps(&mut self, each: &Loop<'a>) {
        let range = match self.interpreter.eval(&each.range) {
            Ok(Val::List(items @ [_, ..])) => LoopRange::Items(items),
            Ok(Val::Map(entries @ [_, ..])) => LoopRange::Entries(entries),
            _ => return self.node(&each.range),
        };
        let range_path = self.path_of(&each.range).unwrap_or_else(|| "(list)".into());
        let condition = each.filter.as_ref().unwrap_or(&each.body);
        let mut shown = Vec::new();
        let mut at = 0;
        while self.interpreter.bind(each, range, at) && shown.len() < SHOWN_STEPS {
            if self.gives(condition, each.kind != LoopKind::All) {
                shown.push(at);
            }
            at += 1;
        }
        if shown.is_empty() {
            shown.extend(0..at.min(SHOWN_STEPS));
        }
        for at in shown {
            self.interpreter.bind(each, range, at);
            self.name_locals(each, range, &range_path, at);
            self.node(condition);
        }
    }

    fn name_locals(&mut self, each: &Loop<'a>, range: LoopRange<'a>, range_path: &str, at: usize) {
        let (key, is_value_first) = match range {
            LoopRange::Items(_) => (Val::Int(at as i64), !each.two_variables),
            LoopRange::Entries(entries) => (entries.get(at).map_or(Val::Null, |it| it.0), false),
        };
        let value_path = selecting(range_path, key);
        let first =
            if is_value_first { value_path.clone() } else { format!("a key of {range_path}") };
        let slots = self.local_paths.iter_mut().skip(each.slot);
        slots.zip([first, value_path]).for_each(|(slot, path)| *slot = path);
    }

    /// Where a node's value is, if it is in an input or a variable.
    fn path_of(&mut self, node: &Node<'a>) -> Option<String> {
        match node {
            Node::Path(path) => self.text_of(path),
            Node::Trimmed(input) => Some(input.name().into()),
            Node::Bound(_, value) => self.path_of(value),
            Node::Otherwise { operands, .. } => self.path_of(&operands[0]),
            Node::Index { operands, .. } => {
                let container = self.path_of(&operands[0])?;
                Some(selecting(&container, self.interpreter.eval(&operands[1]).ok()?))
            }
            _ => None,
        }
    }

    fn text_of(&mut self, path: &Path<'a>) -> Option<String> {
        let root = match &path.root {
            Root::InputName(input) => input.name().to_owned(),
            Root::Local(slot) => self.local_paths.get(*slot)?.clone(),
            Root::Variable(index) => {
                format!("variables.{}", self.interpreter.variables.get(*index)?.name)
            }
            Root::Computed(node) => self.path_of(node)?,
            Root::Found { .. } => return None,
        };
        Some(path.fields.iter().fold(root, |text, field| selecting(&text, Val::Str(field.name))))
    }

    fn record(&mut self, path: String, value: Option<Val<'a>>) {
        let reading = Reading { path, value: value.and_then(text_of_value) };
        if !self.readings.contains(&reading) {
            self.readings.push(reading);
        }
    }
}

/// The path of what `container` has under `key`.
fn selecting(container: &str, key: Val<'_>) -> String {
    match key {
        Val::Str(name) if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {
            format!("{container}.{name}")
        }
        _ => format!("{container}[{:?}]", Json(&key)),
    }
}

fn text_of_value(value: Val<'_>) -> Option<String> {
    Some(match value {
        Val::Optional(inner) => return text_of_value(*inner?),
        Val::Uint(number) => number.to_string(),
        Val::Null | Val::Bool(_) | Val::Int(_) | Val::Double(_) | Val::Str(_) => json(&value),
        Val::List(_) | Val::Map(_) => json(&value),
        _ => json_text(&value).unwrap_or_else(|| format!("a {}", value.type_name())),
    })
}

fn json(value: &Val<'_>) -> String {
    format!("{:?}", Json(value))
}
