//! Rewrites a pattern so that Rust reads in it what Go does, and refuses what Go refuses.
//!
//! Go's `\d`, `\s`, `\w` and `\b` are ASCII. It has `\Q..\E` and octal escapes, and takes `{`, `[`,
//! `&&` and `\<` literally where Rust does not. So every literal is written out as a code point.

use super::class::push_literal;

/// The two refusals that come from a limit here, rather than from Go's syntax.
pub const TOO_DEEP: &str = "expression nests too deeply";
pub const TOO_LARGE: &str = "expression too large";

const BAD_GROUP: &str = "invalid or unsupported Perl syntax";

/// Go's limit on a count, and on the product of nested counts.
const MAX_REPEAT: usize = 1000;

/// The work of compiling a pattern: a base, an amount for each byte, and the most that is allowed.
const BASE_WORK: usize = 4000;
const BYTE_WORK: usize = 200;
const MAX_WORK: usize = 40_000_000;

pub(super) type SyntaxResult<T = ()> = Result<T, &'static str>;

/// A pattern in Rust's syntax.
pub struct Translated {
    pub(super) text: String,
    /// The name of each capturing group, or an empty string. The whole pattern is the first.
    pub(super) groups: Vec<Box<str>>,
    /// The work that compiling the pattern will take, by the meter's measure.
    pub work: usize,
}

/// What a repetition would apply to.
#[derive(Clone, Copy)]
enum Last {
    Nothing,
    /// An atom, with the most times that anything in it is repeated.
    Atom(usize),
    Repetition,
}

/// The state of translating one pattern.
pub(super) struct Translator<'p> {
    pub(super) rest: &'p str,
    pub(super) out: Translated,
    /// Whether `(?i)` has been seen, which makes wide classes slow to compile.
    pub(super) folds_case: bool,
    last: Last,
    /// The most times that anything is repeated in the innermost open group, and in outer groups.
    copies: usize,
    outer_copies: Vec<usize>,
}

pub fn translate(source: &str) -> SyntaxResult<Translated> {
    let work = source.len().saturating_mul(BYTE_WORK).saturating_add(BASE_WORK);
    let mut translator = Translator {
        rest: source,
        out: Translated { text: String::new(), groups: vec![Box::default()], work },
        folds_case: false,
        last: Last::Nothing,
        copies: 1,
        outer_copies: Vec::new(),
    };
    while translator.out.work <= MAX_WORK {
        match translator.next() {
            Some(c) => translator.token(c)?,
            None if translator.outer_copies.is_empty() => return Ok(translator.out),
            None => return Err("missing closing )"),
        }
    }
    Err(TOO_LARGE)
}

impl Translator<'_> {
    pub(super) fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    pub(super) fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn emit(&mut self, text: &str, last: Last) {
        self.out.text.push_str(text);
        self.last = last;
    }

    fn literal(&mut self, c: u32) {
        push_literal(&mut self.out.text, c);
        self.last = Last::Atom(1);
    }

    fn token(&mut self, c: char) -> SyntaxResult {
        match c {
            '(' => self.open()?,
            ')' => {
                let inner = self.copies;
                self.copies = inner.max(self.outer_copies.pop().ok_or("unexpected )")?);
                self.emit(")", Last::Atom(inner));
            }
            '|' => self.emit("|", Last::Nothing),
            '.' | '^' | '$' => self.emit(c.encode_utf8(&mut [0; 4]), Last::Atom(1)),
            '*' | '+' | '?' => self.repeat(c.encode_utf8(&mut [0; 4]), 1)?,
            '{' => self.counted()?,
            '[' => {
                self.class()?;
                self.last = Last::Atom(1);
            }
            '\\' => self.escape()?,
            _ => self.literal(c.into()),
        }
        Ok(())
    }

    fn open(&mut self) -> SyntaxResult {
        let mut name = "";
        if self.eat("?P<") || self.eat("?<") {
            let is_word = |name: &str| name.chars().all(|c| c == '_' || c.is_ascii_alphanumeric());
            let named =
                self.rest.split_once('>').filter(|(name, _)| !name.is_empty() && is_word(name));
            (name, self.rest) = named.ok_or("invalid named capture")?;
        } else if self.eat("?") {
            return self.flags();
        }
        self.out.groups.push(name.into());
        self.begin_group("(");
        Ok(())
    }

    fn begin_group(&mut self, opening: &str) {
        self.outer_copies.push(std::mem::replace(&mut self.copies, 1));
        self.emit(opening, Last::Nothing);
    }

    fn flags(&mut self) -> SyntaxResult {
        let (flags, rest) = self.rest.split_at(self.rest.find([':', ')']).ok_or(BAD_GROUP)?);
        let (on, off) = flags.split_once('-').unwrap_or((flags, ""));
        if flags.ends_with('-') || !on.chars().chain(off.chars()).all(|c| "imsU".contains(c)) {
            return Err(BAD_GROUP);
        }
        self.rest = rest;
        self.folds_case |= on.contains('i');
        // Rust refuses a flag that is given twice, and an empty set of them.
        let mut text = String::from("(?u");
        text.extend("imsU".chars().filter(|c| on.contains(*c) && !off.contains(*c)));
        text.push_str("-x");
        text.extend("imsU".chars().filter(|c| off.contains(*c)));
        match self.next() {
            Some(':') => self.begin_group(&(text + ":")),
            _ => self.emit(&(text + ")"), Last::Nothing),
        }
        Ok(())
    }

    /// Translates what follows a `{`, which is a literal unless a well-formed count follows.
    fn counted(&mut self) -> SyntaxResult {
        let number = |digits: &str| {
            let is_number = digits == "0" || digits.starts_with(|c| matches!(c, '1'..='9'));
            (is_number && !digits.contains(',')).then(|| digits.parse().unwrap_or(usize::MAX))
        };
        let end = self.rest.find(|c: char| c != ',' && !c.is_ascii_digit());
        let (count, rest) = self.rest.split_at(end.unwrap_or(0));
        let (min, max) = count.split_once(',').unwrap_or((count, ""));
        let max = if max.is_empty() { min } else { max };
        let bounds = number(min).zip(number(max));
        let Some(((min, max), rest)) = bounds.zip(rest.strip_prefix('}')) else {
            self.literal('{'.into());
            return Ok(());
        };
        if min > max {
            return Err("invalid repeat count");
        }
        self.rest = rest;
        self.repeat(&format!("{{{count}}}"), max)
    }

    fn repeat(&mut self, operator: &str, times: usize) -> SyntaxResult {
        let copies = match self.last {
            Last::Nothing => return Err("missing argument to repetition operator"),
            Last::Repetition => return Err("invalid nested repetition operator"),
            Last::Atom(inner) => inner.saturating_mul(times),
        };
        if copies > MAX_REPEAT {
            return Err("invalid repeat count");
        }
        self.copies = self.copies.max(copies);
        self.emit(operator, Last::Repetition);
        if self.eat("?") {
            self.out.text.push('?');
        }
        Ok(())
    }

    fn escape(&mut self) -> SyntaxResult {
        const ASSERTIONS: [(&str, &str); 4] =
            [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")];
        if let Some((_, assertion)) = ASSERTIONS.iter().find(|(letter, _)| self.eat(letter)) {
            self.emit(assertion, Last::Atom(1));
        } else if self.eat("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            quoted.chars().for_each(|c| self.literal(c.into()));
        } else if self.class_escape()? {
            self.last = Last::Atom(1);
        } else {
            let c = self.escaped_char()?;
            self.literal(c);
        }
        Ok(())
    }
}
