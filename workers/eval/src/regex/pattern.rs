//! A lazy DFA, stepped here byte by byte so that a search can be metered and stopped.

use std::{
    mem,
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use regex_automata::{
    Anchored, MatchKind,
    hybrid::dfa::{Cache, DFA},
    nfa::thompson::{self, WhichCaptures, pikevm::PikeVM},
    util::{pool::Pool, start},
};
use regex_syntax::hir::{Dot, Hir, Look, Repetition};

use super::syntax::{self, TOO_DEEP, TOO_LARGE, Translated};
use crate::{error::Stop, meter::CostMeter};

/// The most memory for one automaton: enough for `\pL{1,253}`, in either direction.
pub const MAX_BYTES: usize = 16 << 20;

/// The size of the DFA's cache, for each pattern and thread. A search that fills the cache clears
/// it.
const CACHE_BYTES: usize = 256 * 1024;

/// Why a search has no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SearchError {
    #[error(transparent)]
    Stopped(#[from] Stop),
    #[error("regular expression is too large")]
    TooLarge,
}

type SearchResult<T> = Result<Option<T>, SearchError>;

/// A compiled regular expression.
pub struct Pattern {
    length: usize,
    pub(super) syntax: Hir,
    /// The name of each capturing group, or an empty string.
    pub(super) group_names: Box<[Box<str>]>,
    /// The automaton that finds where the leftmost match ends.
    forward: Automaton,
    /// The automaton that finds where the match starts. It is built on first use, since `matches`
    /// never needs it.
    backward: OnceLock<Option<Automaton>>,
    /// The automaton that finds the groups within a match. It too is built on first use.
    pub(super) capturing: OnceLock<Option<PikeVM>>,
    bytes: usize,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Pattern, &'static str> {
        Pattern::build(source, &syntax::translate(source)?)
    }

    pub fn build(source: &str, translated: &Translated) -> Result<Pattern, &'static str> {
        let mut parser = regex_syntax::ParserBuilder::new().utf8(false).build();
        let syntax = parser.parse(&translated.text).map_err(|error| match error {
            regex_syntax::Error::Translate(_) => "invalid character class range",
            _ => TOO_DEEP,
        })?;
        let mut search = syntax.clone();
        if !syntax.properties().look_set_prefix().contains(Look::Start) {
            // Skips whole characters, or `\B` would match inside one.
            let sub = Box::new(Hir::dot(Dot::AnyChar));
            let skip = Hir::repetition(Repetition { min: 0, max: None, greedy: false, sub });
            search = Hir::concat(vec![skip, search]);
        }
        let forward = Automaton::new(&search, false).ok_or(TOO_LARGE)?;
        let bytes = forward.dfa.get_nfa().memory_usage() + translated.work / 4;
        Ok(Pattern {
            length: source.chars().count(),
            syntax,
            forward,
            backward: OnceLock::new(),
            capturing: OnceLock::new(),
            group_names: translated.groups.as_slice().into(),
            bytes,
        })
    }

    /// The length of the pattern's source, in characters.
    #[inline]
    pub fn length(&self) -> usize {
        self.length
    }

    /// Roughly the memory that the pattern holds.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Roughly the memory that the pattern holds for one thread, with all that searches have added.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        let backward = self.backward.get().and_then(Option::as_ref);
        let backward = backward.map_or(0, |it| self.bytes + it.largest_cache.load(Relaxed));
        let capturing = self.capturing.get().map_or(0, |_| self.bytes);
        self.bytes + self.forward.largest_cache.load(Relaxed) + backward + capturing
    }

    #[inline]
    pub fn is_match(&self, meter: &mut CostMeter, text: &str) -> Result<bool, SearchError> {
        Ok(self.forward.run(meter, None, text.bytes(), None, true)?.is_some())
    }

    /// The byte range of the leftmost match that starts at `from` or later.
    pub fn find(
        &self,
        meter: &mut CostMeter,
        text: &str,
        from: usize,
    ) -> SearchResult<Range<usize>> {
        let (before, rest) = text.as_bytes().split_at_checked(from).unwrap_or_default();
        let before = before.last().copied();
        let Some(end) = self.forward.run(meter, before, rest.iter().copied(), None, false)? else {
            return Ok(None);
        };
        if self.backward.get().is_none() {
            meter.work(self.bytes)?;
        }
        let backward = self.backward.get_or_init(|| Automaton::new(&self.syntax, true));
        let (head, after) = rest.split_at_checked(end).unwrap_or_default();
        let after = after.first().copied();
        let bytes = head.iter().rev().copied();
        let length = backward
            .as_ref()
            .ok_or(SearchError::TooLarge)?
            .run(meter, after, bytes, before, false)?;
        Ok(length.map(|length| from + end - length..from + end))
    }
}

struct Automaton {
    dfa: DFA,
    caches: Pool<Option<Cache>>,
    /// The most bytes that any of the caches has held.
    largest_cache: AtomicUsize,
}

impl Automaton {
    fn new(syntax: &Hir, reverse: bool) -> Option<Automaton> {
        let config = thompson::Config::new()
            .reverse(reverse)
            .utf8(false)
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(MAX_BYTES));
        let nfa = thompson::Compiler::new().configure(config).build_from_hir(syntax).ok()?;
        let config = DFA::config()
            .match_kind(if reverse { MatchKind::All } else { MatchKind::LeftmostFirst })
            .cache_capacity(CACHE_BYTES)
            .skip_cache_capacity_check(true);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa).ok()?;
        Some(Automaton { dfa, caches: Pool::new(|| None), largest_cache: AtomicUsize::new(0) })
    }

    /// How many of `bytes` match. `before` and `after` are their neighbours, for `^`, `$` and `\b`.
    #[inline]
    fn run(
        &self,
        meter: &mut CostMeter,
        before: Option<u8>,
        bytes: impl ExactSizeIterator<Item = u8>,
        after: Option<u8>,
        stop_at_first: bool,
    ) -> SearchResult<usize> {
        let dfa = &self.dfa;
        let length = bytes.len();
        let mut borrowed = self.caches.get();
        let cache = borrowed.get_or_insert_with(|| dfa.create_cache());
        let config = start::Config::new().anchored(Anchored::Yes).look_behind(before);
        let mut state = dfa.start_state(cache, &config).map_err(|_| SearchError::TooLarge)?;
        let mut matched = None;
        let mut size = cache.memory_usage();
        meter.work(8)?;
        for (at, byte) in bytes.chain(after).enumerate() {
            meter.work(1)?;
            let known = (!state.is_tagged()).then(|| dfa.next_state_untagged(cache, state, byte));
            state = match known {
                Some(next) if !next.is_unknown() => next,
                _ => {
                    let next =
                        dfa.next_state(cache, state, byte).map_err(|_| SearchError::TooLarge)?;
                    let size_before = mem::replace(&mut size, cache.memory_usage());
                    if known.is_some() {
                        self.largest_cache.fetch_max(size, Relaxed);
                    }
                    meter.work(self.step_work(size_before, size, known.is_some()))?;
                    next
                }
            };
            // A match shows one byte late.
            matched = if state.is_match() { Some(at) } else { matched };
            if state.is_dead() || stop_at_first && matched.is_some() {
                return Ok(matched);
            }
        }
        if after.is_none()
            && dfa.next_eoi_state(cache, state).map_err(|_| SearchError::TooLarge)?.is_match()
        {
            return Ok(Some(length));
        }
        Ok(matched)
    }

    /// The work of one transition, from how the cache grew. Working out a transition visits each
    /// live NFA state, and a new DFA state stores as many.
    fn step_work(&self, bytes_before: usize, bytes_after: usize, was_unknown: bool) -> usize {
        let states = || self.dfa.get_nfa().states().len();
        match bytes_after.checked_sub(bytes_before) {
            Some(0) if !was_unknown => 2,
            Some(grown @ 1..) => 40 + 4 * grown.min(states()),
            _ => 40 + states(),
        }
    }
}
