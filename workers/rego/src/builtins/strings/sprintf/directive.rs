//! Reading what follows a `%`: flags, a width, a precision, argument indexes and a verb.

use super::verbs::Spec;
use crate::value::{Array, Halt, Number, Text, Value};

/// Go's limit on a width, a precision or an index. One more digit still passes.
const MAX_NUMBER: usize = 1_000_000;

/// A place in a format and in its arguments.
pub(super) struct Reader<'a> {
    pub(super) rest: &'a str,
    arguments: Array<'a>,
    next_argument: usize,
    /// Whether any directive has had an index such as `[2]`, after which no argument is extra.
    pub(super) is_reordered: bool,
    /// Whether the last directive's index is unfit or misplaced.
    pub(super) has_bad_index: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn new(format: &'a str, arguments: Array<'a>) -> Self {
        Reader {
            rest: format,
            arguments,
            next_argument: 0,
            is_reordered: false,
            has_bad_index: false,
        }
    }

    pub(super) fn has_arguments(&self) -> bool {
        self.next_argument < self.arguments.len()
    }

    pub(super) fn take_argument(&mut self) -> Option<Value<'a>> {
        self.arguments.get(self.next_argument).inspect(|_| self.next_argument += 1)
    }

    /// Reads one directive, and writes any complaint about a `*`. `None` if it lacks a verb.
    pub(super) fn directive(&mut self, out: &mut Text) -> Result<Option<Spec>, Halt> {
        self.has_bad_index = false;
        let mut spec = Spec::of('v');
        if !self.rest.starts_with(|c: char| c.is_ascii_alphabetic()) {
            self.modifiers(out, &mut spec)?;
        }
        let mut chars = self.rest.chars();
        let verb = chars.next();
        self.rest = chars.as_str();
        Ok(verb.map(|verb| spec.with_verb(verb)))
    }

    fn modifiers(&mut self, out: &mut Text, spec: &mut Spec) -> Result<(), Halt> {
        let flags = self.take_while(|c| "#0+- ".contains(c));
        spec.sharp = flags.contains('#');
        spec.zero = flags.contains('0');
        spec.plus = flags.contains('+');
        spec.minus = flags.contains('-');
        spec.space = flags.contains(' ');
        let mut follows_index = self.index(out)?;
        if self.eat('*') {
            let width = self.starred();
            spec.width = width.map_or(0, |width| width.unsigned_abs() as usize);
            spec.minus |= width.is_some_and(i64::is_negative);
            out.push(if width.is_none() { "%!(BADWIDTH)" } else { "" })?;
            follows_index = false;
        } else if let Some(width) = self.number() {
            spec.width = width;
            self.has_bad_index |= follows_index;
        }
        if self.rest.len() > 1 && self.eat('.') {
            self.has_bad_index |= follows_index;
            follows_index = self.index(out)?;
            if self.eat('*') {
                spec.precision = self.starred().and_then(|it| usize::try_from(it).ok());
                out.push(if spec.precision.is_none() { "%!(BADPREC)" } else { "" })?;
                follows_index = false;
            } else {
                spec.precision = Some(self.number().unwrap_or(0));
            }
        }
        if !follows_index {
            self.index(out)?;
        }
        Ok(())
    }

    fn eat(&mut self, c: char) -> bool {
        self.rest.strip_prefix(c).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, keeps: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !keeps(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at_checked(end).unwrap_or_default();
        self.rest = rest;
        taken
    }

    /// Reads digits. After too large a number, Go drops the rest of the format.
    fn number(&mut self) -> Option<usize> {
        let digits = self.take_while(|c| c.is_ascii_digit());
        let number = small_number(digits);
        if number.is_none() && !digits.is_empty() {
            self.rest = "";
        }
        number
    }

    /// Takes the argument that a `*` stands for.
    fn starred(&mut self) -> Option<i64> {
        let number = self.take_argument()?.as_number().and_then(Number::as_i64);
        number.filter(|number| number.unsigned_abs() <= MAX_NUMBER as u64)
    }

    /// Reads an index if one follows, and says whether it is well formed.
    fn index(&mut self, out: &mut Text) -> Result<bool, Halt> {
        if !self.eat('[') {
            return Ok(false);
        }
        self.is_reordered = true;
        out.meter.work(self.rest.len() / 32)?;
        let closed = self.rest.split_once(']').filter(|_| self.rest.len() > 1);
        let index = closed.and_then(|(digits, rest)| {
            self.rest = rest;
            small_number(digits)
        });
        match index.filter(|index| (1..=self.arguments.len()).contains(index)) {
            Some(index) => self.next_argument = index - 1,
            None => self.has_bad_index = true,
        }
        Ok(index.is_some())
    }
}

fn small_number(digits: &str) -> Option<usize> {
    digits.parse().ok().filter(|number| number / 10 <= MAX_NUMBER && !digits.starts_with('+'))
}
