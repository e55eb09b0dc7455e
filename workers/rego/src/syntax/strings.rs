//! String literals and template strings.

use super::{
    Parsed, SyntaxError,
    ast::{Expr, ExprKind, Term, TermKind},
    lexer::{Kind, Token},
    parser::Parser,
};

impl Parser<'_> {
    /// `$"text {expression} text"`
    pub(super) fn template(&mut self) -> Parsed<TermKind> {
        let mut parts = Vec::new();
        loop {
            let token = self.advance()?;
            let kind = TermKind::String(unescape(token)?);
            parts.push(Expr::from(Term { at: token.at, kind }));
            if matches!(token.kind, Kind::Template { last: true, .. }) {
                return Ok(TermKind::Template(parts));
            }
            let part = self.expression()?;
            if part.negated || !matches!(part.kind, ExprKind::Term(_)) {
                return Err(SyntaxError::new(part.at, "expected a value in the template string"));
            }
            parts.push(part);
            if !matches!(self.peek().kind, Kind::Template { first: false, .. }) {
                return Err(self.expected("`}`"));
            }
        }
    }
}

/// The text that a string, or a piece of a template string, stands for.
pub(super) fn unescape(token: Token<'_>) -> Parsed<String> {
    let is_template = matches!(token.kind, Kind::Template { .. });
    match token.kind {
        Kind::String { raw: true } => return Ok(token.text.to_owned()),
        Kind::Template { raw: true, .. } => return Ok(token.text.replace("\\{", "{")),
        _ => {}
    }
    let illegal = || {
        let message = r#"illegal escape sequence: write `\\` for a backslash, or use backquotes"#;
        SyntaxError::new(token.at, message)
    };
    let mut text = String::with_capacity(token.text.len());
    let mut rest = token.text;
    while let Some((plain, escape)) = rest.split_once('\\') {
        text.push_str(plain);
        rest = escape;
        // Neighbouring `\u` escapes are decoded together, since two may be a surrogate pair.
        let mut units = Vec::new();
        let mut lead = "u";
        while let Some((unit, after)) = rest.strip_prefix(lead).and_then(code_unit) {
            units.push(unit);
            rest = after;
            lead = "\\u";
        }
        if !units.is_empty() {
            text.push_str(&String::from_utf16_lossy(&units));
            continue;
        }
        let (letter, after) = rest.split_at_checked(1).ok_or_else(illegal)?;
        text.push_str(match letter {
            "\"" | "\\" | "/" => letter,
            "{" if is_template => letter,
            "b" => "\u{8}",
            "f" => "\u{c}",
            "n" => "\n",
            "r" => "\r",
            "t" => "\t",
            _ => return Err(illegal()),
        });
        rest = after;
    }
    text.push_str(rest);
    Ok(text)
}

/// The number that the first four hexadecimal digits of `text` give, and the text after them.
fn code_unit(text: &str) -> Option<(u16, &str)> {
    let (digits, rest) = text.split_at_checked(4).filter(|_| !text.starts_with('+'))?;
    Some((u16::from_str_radix(digits, 16).ok()?, rest))
}
