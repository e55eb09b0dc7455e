//! Flattens terms, and builds those that are constant.

use super::{Resolver, scope::Meaning};
use crate::{
    compile::{
        TERM_COST,
        error::Compiled,
        goal::{Fetch, Fetched, Origin, Plain, Replacements, Root},
    },
    program::Read,
    syntax::ast::{Collection, Comprehension, Expr, ExprKind, Position, Term, TermKind},
    value::Value,
};

impl<'s, 'p> Resolver<'_, 's, 'p> {
    /// Flattens `term`. Its references and comprehensions are added to `fetches`, and its calls to
    /// the scope's goals.
    pub(super) fn term(
        &mut self,
        term: &'s Term,
        fetches: &mut Vec<Fetch<'p>>,
    ) -> Compiled<Plain<'p>> {
        self.cx.meter.charge(TERM_COST)?;
        match &term.kind {
            TermKind::Null => Ok(Plain::Constant(Value::Null)),
            TermKind::Bool(value) => Ok(Plain::Constant(Value::Bool(*value))),
            TermKind::Number(text) => Ok(Plain::Constant(self.cx.number(text)?)),
            TermKind::String(text) => Ok(Plain::Constant(self.cx.string(text)?)),
            TermKind::Template(parts) => self.template(term.at, parts),
            TermKind::Var(_) => self.reference(term, &[], fetches),
            TermKind::Ref(head, keys) => self.reference(head, keys, fetches),
            TermKind::Call(name, args) => self.call_term(term.at, name, args, fetches),
            TermKind::Array(items) => self.collection(Collection::Array, items, fetches),
            TermKind::Set(items) => self.collection(Collection::Set, items, fetches),
            TermKind::Object(entries) => {
                let items = entries.iter().flat_map(|(key, value)| [key, value]);
                self.collection(Collection::Object, items, fetches)
            }
            TermKind::Comprehension(inner) => self.comprehension(term.at, inner, fetches),
        }
    }

    pub(super) fn terms(
        &mut self,
        terms: impl IntoIterator<Item = &'s Term>,
        fetches: &mut Vec<Fetch<'p>>,
    ) -> Compiled<Vec<Plain<'p>>> {
        let mut plains = Vec::new();
        for term in terms {
            plains.push(self.term(term, fetches)?);
        }
        Ok(plains)
    }

    pub(super) fn fetch(
        &mut self,
        at: Position,
        source: Fetched<'p>,
        fetches: &mut Vec<Fetch<'p>>,
    ) -> Plain<'p> {
        let into = self.new_variable(Origin::Fetch, at);
        fetches.push(Fetch { source, into });
        Plain::Var(into)
    }

    fn collection(
        &mut self,
        collection: Collection,
        items: impl IntoIterator<Item = &'s Term>,
        fetches: &mut Vec<Fetch<'p>>,
    ) -> Compiled<Plain<'p>> {
        let items = self.terms(items, fetches)?;
        Ok(match items.iter().map(Plain::as_constant).collect::<Option<Vec<_>>>() {
            Some(values) => Plain::Constant(collection.build(self.cx, values.into_iter())?),
            None => Plain::Composite(collection, items),
        })
    }

    fn comprehension(
        &mut self,
        at: Position,
        Comprehension { collection, head, body }: &'s Comprehension,
        fetches: &mut Vec<Fetch<'p>>,
    ) -> Compiled<Plain<'p>> {
        let (body, head) = self.nested(body, |resolver| {
            resolver.expressions(body)?;
            head.iter().map(|term| resolver.settled(term)).collect()
        })?;
        Ok(self.fetch(at, Fetched::Comprehension { collection: *collection, head, body }, fetches))
    }

    /// A template string is a call with its texts, and the set of each expression's values.
    fn template(&mut self, at: Position, parts: &'s [Expr]) -> Compiled<Plain<'p>> {
        let mut fetches = Vec::new();
        let mut items = Vec::new();
        for part in parts {
            let ExprKind::Term(term) = &part.kind else { continue };
            if matches!(term.kind, TermKind::String(_)) {
                items.push(self.term(term, &mut fetches)?);
                continue;
            }
            let (body, value) = self.nested(&[], |resolver| {
                resolver.with = resolver.replacements(&part.with)?;
                let value = resolver.settled(term);
                resolver.with = Replacements::default();
                value
            })?;
            let values =
                Fetched::Comprehension { collection: Collection::Set, head: vec![value], body };
            items.push(self.fetch(part.at, values, &mut fetches));
        }
        let callee = self.builtin(at, "internal.template_string")?;
        let args = vec![Plain::Composite(Collection::Array, items)];
        Ok(self.push_call(at, fetches, callee, args))
    }

    fn reference(
        &mut self,
        head: &'s Term,
        keys: &'s [Term],
        fetches: &mut Vec<Fetch<'p>>,
    ) -> Compiled<Plain<'p>> {
        let at = head.at;
        let (root, mut path) = match &head.kind {
            TermKind::Var(name) => match self.meaning(name, at) {
                Meaning::Variable(var) if keys.is_empty() => return Ok(Plain::Var(var)),
                Meaning::Variable(var) => (Root::Value(Plain::Var(var)), Vec::new()),
                Meaning::Global(path) => self.global_path(path)?,
            },
            _ => (Root::Value(self.term(head, fetches)?), Vec::new()),
        };
        path.extend(self.terms(keys, fetches)?);
        self.note_read(at, &root, &path)?;
        Ok(self.fetch(at, Fetched::Ref { at, root, path }, fetches))
    }

    /// The root and the keys of a path that starts with `data` or `input`.
    pub(super) fn global_path(&mut self, path: &[&str]) -> Compiled<(Root<'p>, Vec<Plain<'p>>)> {
        let root = if path.first() == Some(&"input") { Root::Input } else { Root::Data };
        let keys = path.iter().skip(1).map(|key| Ok(Plain::Constant(self.cx.string(key)?)));
        Ok((root, keys.collect::<Compiled<_>>()?))
    }

    fn note_read(&mut self, at: Position, root: &Root, path: &[Plain]) -> Compiled<()> {
        let keys = path.iter().map(Plain::as_str);
        let reads = match root {
            Root::Input => &mut self.findings.reads.input,
            Root::Data if self.outline.first_rule(keys.clone()).is_none() => {
                &mut self.findings.reads.data
            }
            _ => return Ok(()),
        };
        self.cx.meter.charge(TERM_COST * path.len())?;
        let path = keys.map(|key| key.map(str::to_owned)).collect();
        reads.push(Read { module: self.source.name.to_owned(), line: at.line as usize, path });
        Ok(())
    }
}
