//! Splits a module into tokens. Keywords are words here, since imports decide what is one.

use super::{Parsed, SyntaxError, ast::Position};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Number,
    /// A string. Its text is what stands between the quotes.
    String {
        raw: bool,
    },
    /// The text of a template string up to a `{`, or up to the closing quote if it is the `last`.
    /// Unless it is the `first`, it follows a `}`.
    Template {
        raw: bool,
        first: bool,
        last: bool,
    },
    Symbol,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'t> {
    pub(super) kind: Kind,
    pub(super) text: &'t str,
    pub(super) at: Position,
    /// Whether it follows the previous token with no space between.
    pub(super) is_attached: bool,
    pub(super) starts_line: bool,
}

/// The symbols, each before any that is a prefix of it.
const SYMBOLS: [&str; 25] = [
    ":=", "==", "!=", "<=", ">=", "=", "<", ">", "+", "-", "*", "/", "%", "&", "|", ",", ";", ":",
    ".", "(", ")", "[", "]", "{", "}",
];

/// What a `}` will close.
enum Brace {
    Plain,
    Template { raw: bool },
}

struct Lexer<'t> {
    rest: &'t str,
    at: Position,
    braces: Vec<Brace>,
}

/// The tokens of `text`. The last is of kind [`Kind::End`].
pub(super) fn tokenize(text: &str) -> Parsed<Vec<Token<'_>>> {
    let rest = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut lexer = Lexer { rest, at: Position::START, braces: Vec::new() };
    let mut tokens = Vec::new();
    loop {
        let previous_end = lexer.at;
        lexer.skip_space();
        let at = lexer.at;
        let (kind, text) = lexer.token()?;
        let starts_line = at.line > previous_end.line;
        tokens.push(Token { kind, text, at, is_attached: at == previous_end, starts_line });
        if kind == Kind::End {
            return Ok(tokens);
        }
    }
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

impl<'t> Lexer<'t> {
    fn take(&mut self, bytes: usize) -> &'t str {
        let (taken, rest) = self.rest.split_at_checked(bytes).unwrap_or((self.rest, ""));
        for character in taken.chars() {
            self.at = match character {
                '\n' => Position { line: self.at.line + 1, column: 1 },
                _ => Position { column: self.at.column + 1, ..self.at },
            };
        }
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, accept: impl Fn(char) -> bool) -> &'t str {
        self.take(self.rest.find(|character| !accept(character)).unwrap_or(self.rest.len()))
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let found = self.rest.starts_with(prefix);
        if found {
            self.take(prefix.len());
        }
        found
    }

    fn skip_space(&mut self) {
        loop {
            self.take_while(|character| matches!(character, ' ' | '\t' | '\r' | '\n'));
            if !self.eat("#") {
                return;
            }
            self.take_while(|character| character != '\n');
        }
    }

    fn token(&mut self) -> Parsed<(Kind, &'t str)> {
        let at = self.at;
        let Some(first) = self.rest.chars().next() else { return Ok((Kind::End, "")) };
        if first.is_ascii_digit() {
            return Ok((Kind::Number, self.number()?));
        }
        if is_word_character(first) {
            return Ok((Kind::Word, self.take_while(is_word_character)));
        }
        if self.eat("\"") || self.eat("`") {
            let raw = first == '`';
            let (text, _) = self.quoted(at, raw, false)?;
            return Ok((Kind::String { raw }, text));
        }
        if self.eat("$\"") {
            return self.template(at, false, true);
        }
        if self.eat("$`") {
            return self.template(at, true, true);
        }
        let Some(symbol) = SYMBOLS.into_iter().find(|symbol| self.eat(symbol)) else {
            return Err(SyntaxError::new(at, format!("unexpected character {first:?}")));
        };
        if symbol == "{" {
            self.braces.push(Brace::Plain);
        } else if symbol == "}"
            && let Some(Brace::Template { raw }) = self.braces.pop()
        {
            return self.template(at, raw, false);
        }
        Ok((Kind::Symbol, symbol))
    }

    fn number(&mut self) -> Parsed<&'t str> {
        let start = self.rest;
        self.digits()?;
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            let _ = self.eat("+") || self.eat("-");
            self.digits()?;
        }
        if self.rest.starts_with(is_word_character) {
            return Err(SyntaxError::new(self.at, "expected the end of the number"));
        }
        Ok(start.get(..start.len() - self.rest.len()).unwrap_or_default())
    }

    fn digits(&mut self) -> Parsed<()> {
        match self.take_while(|character| character.is_ascii_digit()) {
            "" => Err(SyntaxError::new(self.at, "expected a digit")),
            _ => Ok(()),
        }
    }

    fn template(&mut self, at: Position, raw: bool, first: bool) -> Parsed<(Kind, &'t str)> {
        let (text, end) = self.quoted(at, raw, true)?;
        let last = end != b'{';
        if !last {
            self.braces.push(Brace::Template { raw });
        }
        Ok((Kind::Template { raw, first, last }, text))
    }

    /// The text up to the closing quote, or up to a template's `{`, and which of them ended it.
    fn quoted(&mut self, at: Position, raw: bool, is_template: bool) -> Parsed<(&'t str, u8)> {
        let quote = if raw { b'`' } else { b'"' };
        let mut bytes = self.rest.bytes().enumerate().peekable();
        while let Some((offset, byte)) = bytes.next() {
            if byte == quote || is_template && byte == b'{' {
                let text = self.take(offset);
                self.take(1);
                return Ok((text, byte));
            }
            match byte {
                b'\n' if !raw => break,
                b'\\' => _ = bytes.next_if(|(_, next)| !raw || is_template && *next == b'{'),
                _ => {}
            }
        }
        Err(SyntaxError::new(at, "the string has no closing quote"))
    }
}
