//! Makes steps of goals.

mod body; // The order of goals, and their variables' slots.
mod goals;
mod index;
mod partial;
mod references;
mod unify;

use foldhash::{HashMap, HashMapExt};

use self::{body::Lowering, partial::Request};
use super::{
    CompileError,
    error::Compiled,
    goal::{Branch, Definition, Plain},
    outline::{Group, Outline},
    recursion::Dependencies,
};
use crate::{
    program::{Block, Kind, Leaf, Node, Order, Rule, RuleId, Step, Target},
    runtime::Context,
    syntax::ast::{Collection, RuleKind},
    value::Value,
};

pub(super) struct Lowered<'p> {
    pub(super) rules: Vec<Rule<'p>>,
    /// What each of the rules needs.
    pub(super) dependencies: Vec<Dependencies>,
}

/// What the lowering of all rules shares.
struct Linker<'l, 's, 'p> {
    cx: Context<'p>,
    /// The context for compiling patterns. Once it is spent, the rest are compiled when they run.
    pattern_cx: Context<'p>,
    outline: &'l Outline<'s, 'p>,
    definitions: &'l [Vec<Definition<'s, 'p>>],
    targets: &'l [Target<'p>],
    /// The rules to compile, indexed by [`RuleId`].
    requests: Vec<Request<'p>>,
    /// The rules that are compiled for known keys, by their group and a text of the keys.
    specialised: HashMap<(RuleId, String), RuleId>,
    specialised_size: usize,
    /// The numbers that stand for paths under `input`.
    input_parents: HashMap<Vec<&'p str>, usize>,
    /// What the rule that is being compiled needs.
    needed: Vec<RuleId>,
    /// How many slots that rule needs.
    slots: usize,
}

pub(super) fn lower<'s, 'p>(
    cx: Context<'p>,
    outline: &Outline<'s, 'p>,
    definitions: &[Vec<Definition<'s, 'p>>],
    targets: &[Target<'p>],
) -> Result<Lowered<'p>, CompileError> {
    let mut linker = Linker {
        pattern_cx: super::context(cx.arena),
        cx,
        outline,
        definitions,
        targets,
        requests: (0..outline.groups.len())
            .map(|group| Request { group: RuleId(group), keys: Vec::new(), arguments: 0 })
            .collect(),
        specialised: HashMap::new(),
        specialised_size: 0,
        input_parents: HashMap::new(),
        needed: Vec::new(),
        slots: 0,
    };
    let mut lowered = Lowered { rules: Vec::new(), dependencies: Vec::new() };
    while let Some(request) = linker.requests.get(lowered.rules.len()).cloned()
        && let Some(group) = outline.groups.get(request.group.0)
    {
        lowered.rules.push(linker.rule(&request, group)?);
        let rules = std::mem::take(&mut linker.needed);
        lowered.dependencies.push(Dependencies { group: request.group, rules });
    }
    Ok(lowered)
}

/// A definition of a rule, and the keys that lead from the rule to the definition's own group.
type Part<'l, 's, 'p> = (Vec<Plain<'p>>, &'l Definition<'s, 'p>);

impl<'l, 's, 'p> Linker<'l, 's, 'p> {
    fn rule(&mut self, request: &Request<'p>, group: &Group) -> Result<Rule<'p>, CompileError> {
        let kind = group.kind;
        let mut parts = Vec::new();
        self.add_parts(request.group, &[], &mut parts);
        if let Some(node) = self.outline.root.find(group.path.iter().copied())
            && kind == Kind::Nested
        {
            self.add_parts_beneath(node, &mut Vec::new(), &mut parts);
        }
        let is_default =
            |part: &Part| part.1.member.rule.kind == RuleKind::Default && !kind.is_partial();
        let (defaults, parts): (Vec<_>, Vec<_>) = parts.into_iter().partition(is_default);
        let constant = common_constant(&parts).filter(|_| !kind.is_partial());
        let mut lower_part = |(prefix, definition): &Part<'l, 's, 'p>, yields: bool| {
            let head = Head { kind, prefix, definition, request, yields };
            let blocks = definition.branches.iter().map(|branch| self.branch(&head, branch));
            let blocks = blocks.filter_map(Result::transpose).collect::<Compiled<Box<[_]>>>();
            blocks.map_err(|problem| definition.member.error(*problem))
        };
        let mut definitions = Vec::new();
        for part in &parts {
            definitions.push(lower_part(part, constant.is_none())?);
        }
        definitions.retain(|branches| !branches.is_empty());
        let default = defaults.first().map(|part| lower_part(part, true)).transpose()?;
        Ok(Rule {
            location: group.first.source.location(group.first.rule.at),
            kind,
            slots: std::mem::take(&mut self.slots),
            definitions: definitions.into(),
            default: default.and_then(|branches| branches.into_iter().next()),
            constant,
        })
    }

    fn add_parts(&self, group: RuleId, prefix: &[Plain<'p>], parts: &mut Vec<Part<'l, 's, 'p>>) {
        let definitions = self.definitions.get(group.0).into_iter().flatten();
        // OPA ignores the default of a rule that lies beneath one with variable keys.
        let counts =
            |it: &&Definition| prefix.is_empty() || it.member.rule.kind != RuleKind::Default;
        parts.extend(definitions.filter(counts).map(|definition| (prefix.to_vec(), definition)));
    }

    fn add_parts_beneath(
        &self,
        node: &Node<'p>,
        prefix: &mut Vec<Plain<'p>>,
        parts: &mut Vec<Part<'l, 's, 'p>>,
    ) {
        for (key, child) in &node.children {
            prefix.push(Plain::Constant(Value::String(key)));
            if let Some(group) = child.rule
                && !self.outline.kind(group).is_some_and(Kind::is_function)
            {
                self.add_parts(group, prefix, parts);
            }
            self.add_parts_beneath(child, prefix, parts);
            prefix.pop();
        }
    }

    /// The steps of a branch, unless it cannot give what is wanted.
    fn branch(
        &mut self,
        head: &Head<'_, 's, 'p>,
        branch: &'l Branch<'s, 'p>,
    ) -> Compiled<Option<Block<'p>>> {
        let keys = [head.prefix, &branch.keys].concat();
        let value = branch.value.clone();
        let leaf = match head.definition.member.rule.kind {
            RuleKind::SingleValue => Leaf::Value,
            RuleKind::MultiValue => Leaf::Member,
            RuleKind::Default => Leaf::Default,
        };
        let mut lowering = Lowering::new(self, branch)?;
        for _ in 0..head.request.arguments {
            lowering.new_slot();
        }
        let offered = keys.iter().chain((leaf == Leaf::Member).then_some(&value));
        for (offered, wanted) in offered.zip(&head.request.keys) {
            if !lowering.assume(offered, wanted)? {
                return Ok(None);
            }
        }
        let yielded = match head.kind {
            Kind::Nested => {
                vec![Plain::Composite(Collection::Array, keys), value, Plain::Constant(leaf.into())]
            }
            _ => keys.into_iter().chain([value]).collect(),
        };
        let body = lowering.block(&branch.body, head.yields.then_some(&yielded))?;
        let mut block: Block = lowering.steps.into_iter().chain(body).collect();
        if head.kind == Kind::Set {
            forgo_order(&mut block);
        }
        Ok(Some(block))
    }
}

/// How the branches of one definition end.
struct Head<'h, 's, 'p> {
    kind: Kind,
    prefix: &'h [Plain<'p>],
    definition: &'h Definition<'s, 'p>,
    request: &'h Request<'p>,
    yields: bool,
}

/// Lets the loops of a block whose solutions make a set run in any order.
fn forgo_order(block: &mut [Step]) {
    for step in block {
        if let Step::Each { order, .. } = step {
            *order = Order::Any;
        }
    }
}

/// The constant that is the value of every branch, if there is one.
fn common_constant<'p>(parts: &[Part<'_, '_, 'p>]) -> Option<Value<'p>> {
    let mut values =
        parts.iter().flat_map(|part| &part.1.branches).map(|it| it.value.as_constant());
    let first = values.next()??;
    values.all(|value| value == Some(first)).then_some(first)
}
