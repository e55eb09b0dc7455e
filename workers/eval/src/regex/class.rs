//! Go's character classes and escapes.

use regex_syntax::ast::ClassAsciiKind;

use super::syntax::{SyntaxResult, Translator};

const BAD_ESCAPE: &str = "invalid escape sequence";
const BAD_RANGE: &str = "invalid character class range";

/// A class that matches nothing. It stands for a surrogate, which Go lets a pattern name and no
/// text contains.
const NOTHING: &str = r"[a&&b]";

/// The work of compiling `\pL`, and of folding its case.
const UNICODE_CLASS_WORK: usize = 20_000;
const FOLDED_CLASS_WORK: usize = 200_000;

pub(super) fn push_literal(out: &mut String, c: u32) {
    match char::from_u32(c) {
        Some(plain) if plain.is_ascii_alphanumeric() => out.push(plain),
        Some(_) => out.push_str(&format!(r"\x{{{c:x}}}")),
        None => out.push_str(NOTHING),
    }
}

impl Translator<'_> {
    /// Translates a character class whose `[` has been read.
    pub(super) fn class(&mut self) -> SyntaxResult {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.text.push_str(opening);
        loop {
            self.class_item()?;
            if self.eat("]") {
                self.out.text.push(']');
                return Ok(());
            }
        }
    }

    fn class_item(&mut self) -> SyntaxResult {
        if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|r| r.split_once(":]")) {
            ClassAsciiKind::from_name(name.strip_prefix('^').unwrap_or(name)).ok_or(BAD_RANGE)?;
            self.out.text.push_str(&format!("[:{name}:]"));
            self.rest = rest;
            return Ok(());
        }
        let start = self.rest;
        // Looking for the end of `[:` may have read all that is left.
        self.out.work += if start.starts_with("[:") { start.len() } else { 0 };
        if self.eat("\\") && self.class_escape()? {
            return Ok(());
        }
        self.rest = start;
        let low = self.class_char()?;
        let is_range = !self.rest.starts_with("-]") && self.eat("-");
        let high = if is_range { self.class_char()? } else { low };
        self.range(low, high)
    }

    fn range(&mut self, low: u32, high: u32) -> SyntaxResult {
        let width = high.checked_sub(low).ok_or(BAD_RANGE)?;
        self.out.work += if self.folds_case { width as usize } else { 0 };
        let or_nearest = |c, nearest| char::from_u32(c).unwrap_or(nearest) as u32;
        match (or_nearest(low, '\u{e000}'), or_nearest(high, '\u{d7ff}')) {
            (low, high) if low > high => self.out.text.push_str(NOTHING),
            (low, high) => self.out.text.push_str(&format!(r"\x{{{low:x}}}-\x{{{high:x}}}")),
        }
        Ok(())
    }

    fn class_char(&mut self) -> SyntaxResult<u32> {
        match self.next().ok_or("missing closing ]")? {
            '\\' => self.escaped_char(),
            c => Ok(c.into()),
        }
    }

    /// Translates the class that follows a backslash, such as `\d`, and says whether there was such
    /// a class.
    pub(super) fn class_escape(&mut self) -> SyntaxResult<bool> {
        let Some(letter) = self.rest.chars().next() else { return Ok(false) };
        let members = match letter {
            'd' | 'D' => "0-9",
            's' | 'S' => r"\t\n\f\r ",
            'w' | 'W' => "0-9A-Za-z_",
            'p' | 'P' => return self.unicode_class().map(|()| true),
            _ => return Ok(false),
        };
        self.next();
        let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
        self.out.text.push_str(&format!("[{negation}{members}]"));
        Ok(true)
    }

    fn unicode_class(&mut self) -> SyntaxResult {
        let negated = self.next() == Some('P');
        let split =
            if self.eat("{") { self.rest.split_once('}') } else { self.rest.split_at_checked(1) };
        let (name, rest) = split.ok_or(BAD_RANGE)?;
        self.rest = rest;
        let letter = if negated == name.starts_with('^') { 'p' } else { 'P' };
        let name = name.strip_prefix('^').unwrap_or(name);
        if !name.chars().all(|c| c.is_ascii_alphabetic() || "_- ".contains(c)) {
            return Err(BAD_RANGE);
        }
        self.out.work += if self.folds_case { FOLDED_CLASS_WORK } else { UNICODE_CLASS_WORK };
        // Go knows only categories and scripts. Rust has more properties, but no surrogates.
        let category = format!(r"\{letter}{{gc={name}}}");
        self.out.text.push_str(&match (name, letter) {
            ("Cs", 'p') => NOTHING.to_owned(),
            ("Cs", _) => r"\p{Any}".to_owned(),
            _ if regex_syntax::parse(&category).is_ok() => category,
            _ => format!(r"\{letter}{{sc={name}}}"),
        });
        Ok(())
    }

    /// Reads the escape that follows a backslash, and returns its code point.
    pub(super) fn escaped_char(&mut self) -> SyntaxResult<u32> {
        let is_octal = |c: char| c.is_digit(8);
        Ok(match self.next().ok_or("trailing backslash at end of expression")? {
            // One digit alone would be a backreference.
            first @ '0'..='7' if first == '0' || self.rest.starts_with(is_octal) => {
                let more = self.rest.chars().take(2).take_while(|c| is_octal(*c)).count();
                let digits = std::iter::once(first).chain((0..more).filter_map(|_| self.next()));
                digits.filter_map(|c| c.to_digit(8)).fold(0, |value, digit| value * 8 + digit)
            }
            'x' => self.hexadecimal().ok_or(BAD_ESCAPE)?,
            'a' => 0x07,
            't' => 0x09,
            'n' => 0x0a,
            'v' => 0x0b,
            'f' => 0x0c,
            'r' => 0x0d,
            c if c.is_ascii() && !c.is_ascii_alphanumeric() => c.into(),
            _ => return Err(BAD_ESCAPE),
        })
    }

    fn hexadecimal(&mut self) -> Option<u32> {
        let (digits, rest) =
            if self.eat("{") { self.rest.split_once('}') } else { self.rest.split_at_checked(2) }?;
        self.rest = rest;
        let value = u32::from_str_radix(digits, 16).ok()?;
        (!digits.starts_with('+') && value <= char::MAX.into()).then_some(value)
    }
}
