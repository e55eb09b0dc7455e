//! Makes calls at random from the grammar in `calls.txt`.

use std::collections::BTreeMap;

use fastrand::Rng;

/// One operand in this many is a value of any type, whatever its kind.
const MISTYPED: usize = 16;

pub(super) struct Grammar {
    /// Each function, with the kinds of its operands. A function may be listed more than once.
    pub(super) signatures: Vec<(&'static str, &'static str)>,
    kinds: BTreeMap<&'static str, Vec<&'static str>>,
}

impl Grammar {
    pub(super) fn new() -> Self {
        let mut grammar = Grammar { signatures: Vec::new(), kinds: BTreeMap::new() };
        let lines = include_str!("calls.txt").lines();
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            if let Some((kind, choices)) = line.split_once(" =") {
                let choices = choices.split(" |").map(str::trim);
                grammar.kinds.entry(kind).or_default().extend(choices);
            } else {
                let (names, kinds) = line.split_once(": ").unwrap();
                grammar.signatures.extend(names.split(' ').map(|name| (name, kinds)));
            }
        }
        grammar
    }

    /// The source of each operand. A kind with a `;` in it gives two operands that belong together.
    pub(super) fn operands(&self, rng: &mut Rng, kinds: &str) -> Vec<String> {
        let sources = Vec::from_iter(kinds.split(' ').map(|kind| self.expand(rng, kind)));
        let operands = sources.iter().flat_map(|source| source.split("; "));
        let mistype = |source: &str| match rng.usize(..MISTYPED) {
            0 => self.expand(rng, "small"),
            _ => source.to_owned(),
        };
        operands.map(mistype).collect()
    }

    pub(super) fn expand(&self, rng: &mut Rng, kind: &str) -> String {
        let mut rest = *rng.choice(&self.kinds[kind]).unwrap();
        let mut source = String::new();
        while let Some((literal, after)) = rest.split_once('<')
            && let Some((reference, after)) = after.split_once('>')
        {
            let kind = reference.trim_end_matches(['*', ',']);
            let count = if kind == reference { 1 } else { rng.usize(..5) };
            let parts = Vec::from_iter((0..count).map(|_| self.expand(rng, kind)));
            source += literal;
            source += &parts.join(if reference.ends_with(',') { ", " } else { "" });
            rest = after;
        }
        source + rest
    }
}
