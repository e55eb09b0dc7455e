//! A pattern's successive matches in a text, and the groups within a match.

use std::ops::Range;

use regex_automata::{
    Anchored, Input,
    nfa::thompson::{
        self,
        pikevm::{Cache, PikeVM},
    },
    util::captures::Captures,
};

use super::{MAX_BYTES, Pattern, SearchError};
use crate::meter::CostMeter;

/// The matches that Go's `FindAll` gives.
pub struct Matches<'p> {
    pattern: &'p Pattern,
    text: &'p str,
    from: usize,
    last_end: Option<usize>,
}

/// What each capturing group took in the match that was last [read](Groups::read).
pub struct Groups<'p> {
    names: &'p [Box<str>],
    automaton: &'p PikeVM,
    cache: Cache,
    captures: Captures,
}

impl Pattern {
    pub fn matches<'p>(&'p self, text: &'p str) -> Matches<'p> {
        Matches { pattern: self, text, from: 0, last_end: None }
    }

    pub fn groups(&self, meter: &mut CostMeter) -> Result<Groups<'_>, SearchError> {
        if self.capturing.get().is_none() {
            meter.work(self.bytes())?;
        }
        let automaton = self.capturing.get_or_init(|| {
            let config = thompson::Config::new().utf8(false).nfa_size_limit(Some(MAX_BYTES));
            let nfa = thompson::Compiler::new().configure(config).build_from_hir(&self.syntax);
            PikeVM::new_from_nfa(nfa.ok()?).ok()
        });
        let automaton = automaton.as_ref().ok_or(SearchError::TooLarge)?;
        // The cache has two tables, with both ends of each group for each state.
        let spans = automaton.get_nfa().states().len().saturating_mul(self.group_names.len());
        let bytes = spans.saturating_mul(2 * size_of::<Range<usize>>());
        meter.check_room(bytes)?;
        meter.work(50 + bytes / 16)?;
        let cache = automaton.create_cache();
        Ok(Groups {
            names: &self.group_names,
            automaton,
            cache,
            captures: automaton.create_captures(),
        })
    }
}

impl Matches<'_> {
    /// The byte range of the next match.
    pub fn next(&mut self, meter: &mut CostMeter) -> Result<Option<Range<usize>>, SearchError> {
        while let Some(rest) = self.text.get(self.from..) {
            let Some(span) = self.pattern.find(meter, self.text, self.from)? else { break };
            self.from = span.end.max(self.from + rest.chars().next().map_or(1, char::len_utf8));
            // Go skips an empty match that touches the match before it.
            if self.last_end.replace(span.end) != Some(span.end) {
                return Ok(Some(span));
            }
        }
        Ok(None)
    }
}

impl Groups<'_> {
    /// Finds the groups of the match that has this `span` in `text`.
    pub fn read(
        &mut self,
        meter: &mut CostMeter,
        text: &str,
        span: Range<usize>,
    ) -> Result<(), SearchError> {
        // The search cannot pause, and any state may be live at any byte.
        let per_byte = self.automaton.get_nfa().states().len() * (1 + self.names.len() / 8);
        meter.work(per_byte.saturating_mul(span.len() + 1))?;
        let input = Input::new(text).span(span).anchored(Anchored::Yes);
        self.automaton.search(&mut self.cache, &input, &mut self.captures);
        Ok(())
    }

    /// Each group's name, or an empty string. Group 0 is the whole match.
    pub fn names(&self) -> &[Box<str>] {
        self.names
    }

    /// The part of `text` that a group took, if it took part in the match.
    pub fn get<'t>(&self, text: &'t str, group: usize) -> Option<&'t str> {
        self.names.get(group)?;
        text.get(self.captures.get_group(group)?.range())
    }
}
