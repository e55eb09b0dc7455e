//! Groups rules by the document that they define, and refuses those that conflict.

use bumpalo::Bump;

use super::{CompileError, CompileErrorKind, Problem, Source};
use crate::{
    program::{Kind, Node, RuleId},
    syntax::ast::{self, RuleKind, Term, TermKind},
};

/// The rule that a query becomes.
pub(super) const QUERY: RuleId = RuleId(0);

/// The tree of packages and rules under `data`.
pub(super) struct Outline<'s, 'p> {
    pub(super) root: Node<'p>,
    /// The groups, indexed by [`RuleId`].
    pub(super) groups: Vec<Group<'s>>,
}

/// The rules whose heads start with the same run of strings.
pub(super) struct Group<'s> {
    /// The package and those strings.
    pub(super) path: Vec<&'s str>,
    pub(super) kind: Kind,
    pub(super) first: Member<'s>,
    /// All the rules, the first too.
    pub(super) members: Vec<Member<'s>>,
}

#[derive(Clone, Copy)]
pub(super) struct Member<'s> {
    pub(super) source: &'s Source<'s>,
    pub(super) rule: &'s ast::Rule,
    /// The keys of the head that come after the group's path.
    pub(super) keys: &'s [Term],
}

impl<'s, 'p> Outline<'s, 'p> {
    pub(super) fn new(
        arena: &'p Bump,
        sources: &'s [Source<'s>],
        query: Option<&'s Source<'s>>,
    ) -> Result<Self, CompileError> {
        let mut outline = Outline { root: Node::default(), groups: Vec::new() };
        if let Some(source) = query {
            let members = source.syntax.rules.iter().map(|rule| Member { source, rule, keys: &[] });
            outline.groups.extend(members.map(|member| Group::new(Vec::new(), member)));
        }
        for source in sources {
            let package = Vec::from_iter(source.syntax.package.iter().map(String::as_str));
            make_node(arena, &mut outline.root, &package);
            for rule in &source.syntax.rules {
                let strings = Vec::from_iter(rule.path.iter().map_while(|key| match &key.kind {
                    TermKind::String(text) => Some(text.as_str()),
                    _ => None,
                }));
                let keys = rule.path.get(strings.len()..).unwrap_or_default();
                let path = [package.as_slice(), &[rule.name.as_str()], &strings].concat();
                outline.add(arena, path, Member { source, rule, keys })?;
            }
        }
        for group in &mut outline.groups {
            let node = outline.root.find(group.path.iter().copied());
            let child = node.and_then(|node| node.children.keys().next());
            match (group.kind, child.filter(|_| !group.path.is_empty())) {
                (Kind::Object | Kind::Nested, Some(_)) => group.kind = Kind::Nested,
                (_, Some(child)) => {
                    let name = group.name();
                    let message = format!("rule {name} conflicts with {name}.{child}");
                    return Err(group.first.conflict(message));
                }
                (_, None) => {}
            }
        }
        Ok(outline)
    }

    fn add(
        &mut self,
        arena: &'p Bump,
        path: Vec<&'s str>,
        member: Member<'s>,
    ) -> Result<(), CompileError> {
        let node = make_node(arena, &mut self.root, &path);
        let id = *node.rule.get_or_insert(RuleId(self.groups.len()));
        match self.groups.get_mut(id.0) {
            Some(group) => group.add(member)?,
            None => self.groups.push(Group::new(path, member)),
        }
        Ok(())
    }

    pub(super) fn kind(&self, rule: RuleId) -> Option<Kind> {
        self.groups.get(rule.0).map(|group| group.kind)
    }

    /// The first rule on the way along `path`, and how many keys lead to it.
    pub(super) fn first_rule<'k>(
        &self,
        path: impl IntoIterator<Item = Option<&'k str>>,
    ) -> Option<(RuleId, usize)> {
        let mut node = &self.root;
        for (at, key) in path.into_iter().enumerate() {
            node = node.children.get(key?)?;
            if let Some(rule) = node.rule {
                return Some((rule, at + 1));
            }
        }
        None
    }
}

fn make_node<'n, 'p>(arena: &'p Bump, root: &'n mut Node<'p>, path: &[&str]) -> &'n mut Node<'p> {
    path.iter().fold(root, |node, key| {
        let known = node.children.get_key_value(*key).map(|(known, _)| *known);
        node.children.entry(known.unwrap_or_else(|| arena.alloc_str(key))).or_default()
    })
}

impl<'s> Group<'s> {
    fn new(path: Vec<&'s str>, first: Member<'s>) -> Self {
        Group { path, kind: first.kind(), first, members: vec![first] }
    }

    pub(super) fn name(&self) -> String {
        format!("data.{}", self.path.join("."))
    }

    fn add(&mut self, member: Member<'s>) -> Result<(), CompileError> {
        let is_default = |it: &Member| it.rule.kind == RuleKind::Default && it.keys.is_empty();
        if is_default(&member) && self.members.iter().any(is_default) {
            return Err(member.conflict(format!("{} has two default rules", self.name())));
        }
        let is_set = |it: &Member| it.rule.kind == RuleKind::MultiValue;
        let is_variable = |it: &Member| it.keys.iter().take(1).any(|key| !key.is_scalar());
        let mixes_sets_and_values = is_set(&member) != is_set(&self.first)
            && is_variable(&member)
            && is_variable(&self.first);
        self.kind = match (self.kind, member.kind()) {
            (kind, other) if kind == other && !mixes_sets_and_values => kind,
            (Kind::Object | Kind::Nested, Kind::Object | Kind::Nested)
                if !mixes_sets_and_values =>
            {
                Kind::Nested
            }
            _ => {
                let message = format!(
                    "conflicting rules {}: this definition is of another kind, or has another \
                     number of arguments, than the one at {}",
                    self.name(),
                    self.first.source.location(self.first.rule.at),
                );
                return Err(member.conflict(message));
            }
        };
        self.members.push(member);
        Ok(())
    }
}

impl Member<'_> {
    fn kind(&self) -> Kind {
        match (self.rule.args.len(), self.keys.len(), self.rule.kind) {
            (arity @ 1.., _, _) => Kind::Function { arity },
            (_, 0, RuleKind::MultiValue) => Kind::Set,
            (_, 0, _) => Kind::Complete,
            (_, 1, RuleKind::SingleValue) => Kind::Object,
            _ => Kind::Nested,
        }
    }

    pub(super) fn error(&self, problem: Problem) -> CompileError {
        self.source.error(self.rule, problem)
    }

    fn conflict(&self, message: String) -> CompileError {
        self.error(*Problem::new(self.rule.at, CompileErrorKind::Conflict, message))
    }
}
