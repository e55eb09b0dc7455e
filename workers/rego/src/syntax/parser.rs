//! The parser's state: its place among the tokens, the keywords in force, and its limits.

use super::{
    NEWER_SYNTAX_HINT, Parsed, SyntaxError, Version,
    ast::Position,
    lexer::{Kind, Token},
};

/// How deep terms and bodies may nest. Each operator of `a + b + c` counts as a level, since every
/// later stage recurses over the tree.
const MAX_DEPTH: usize = 100;

/// How often the parser may read each token, on average. Only `[a | b, c]` and the like make it
/// read a token twice, and only nesting them makes it do so more often.
const READS_PER_TOKEN: usize = 16;
const BASE_READS: usize = 20_000;

const KEYWORDS: [&str; 11] =
    ["as", "default", "else", "false", "import", "not", "null", "package", "some", "true", "with"];

/// The keywords of v1 that a v0 module has to import.
pub(super) const FUTURE_KEYWORDS: [&str; 4] = ["contains", "every", "if", "in"];

/// The keywords that continue what stands before them.
const INFIX_KEYWORDS: [&str; 6] = ["as", "contains", "else", "if", "in", "with"];

pub(super) struct Parser<'t> {
    tokens: Vec<Token<'t>>,
    next: usize,
    pub(super) version: Version,
    /// The future keywords that the module has imported. `not` is among them if it has its newer
    /// meaning.
    pub(super) imported: Vec<&'static str>,
    depth: usize,
    /// The greatest depth within the term that is being parsed.
    deepest: usize,
    reads_left: usize,
}

impl<'t> Parser<'t> {
    pub(super) fn new(tokens: Vec<Token<'t>>, version: Version) -> Self {
        let reads_left = tokens.len() * READS_PER_TOKEN + BASE_READS;
        Parser { tokens, next: 0, version, imported: Vec::new(), depth: 0, deepest: 0, reads_left }
    }

    fn token(&self, index: usize) -> Token<'t> {
        self.tokens.get(index).or(self.tokens.last()).copied().unwrap_or(Token {
            kind: Kind::End,
            text: "",
            at: Position::START,
            is_attached: false,
            starts_line: false,
        })
    }

    pub(super) fn peek(&self) -> Token<'t> {
        self.token(self.next)
    }

    pub(super) fn advance(&mut self) -> Parsed<Token<'t>> {
        let token = self.peek();
        self.reads_left = self.reads_left.checked_sub(1).ok_or_else(|| {
            SyntaxError::new(token.at, "too many ambiguous uses of `|`: put unions in parentheses")
        })?;
        self.next += 1;
        Ok(token)
    }

    pub(super) fn at_symbol(&self, symbol: &str) -> bool {
        let token = self.peek();
        token.kind == Kind::Symbol && token.text == symbol
    }

    pub(super) fn eat_symbol(&mut self, symbol: &str) -> Parsed<bool> {
        Ok(self.at_symbol(symbol) && self.advance().map(|_| true)?)
    }

    pub(super) fn expect_symbol(&mut self, symbol: &str) -> Parsed<()> {
        if self.eat_symbol(symbol)? { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub(super) fn expect(&mut self, kind: Kind, description: &str) -> Parsed<Token<'t>> {
        if self.peek().kind == kind { self.advance() } else { Err(self.expected(description)) }
    }

    pub(super) fn is_keyword(&self, word: &str) -> bool {
        KEYWORDS.contains(&word)
            || FUTURE_KEYWORDS.contains(&word)
                && (self.version == Version::V1 || self.imported.contains(&word))
    }

    /// Whether the next token is a name. A keyword is one where it starts a reference: `not.a`.
    pub(super) fn at_name(&self) -> bool {
        let token = self.peek();
        let after = self.token(self.next + 1);
        let starts_reference = after.kind == Kind::Symbol
            && after.is_attached
            && match after.text {
                "[" => token.starts_line || !INFIX_KEYWORDS.contains(&token.text),
                text => text == ".",
            };
        token.kind == Kind::Word && (starts_reference || !self.is_keyword(token.text))
    }

    pub(super) fn at_keyword(&self, keyword: &str) -> bool {
        let token = self.peek();
        token.kind == Kind::Word && token.text == keyword && !self.at_name()
    }

    pub(super) fn eat_keyword(&mut self, keyword: &str) -> Parsed<bool> {
        Ok(self.at_keyword(keyword) && self.advance().map(|_| true)?)
    }

    /// The error that the next token is not what `description` says.
    pub(super) fn expected(&self, description: &str) -> SyntaxError {
        let token = self.peek();
        let found = match token.kind {
            Kind::End => "the end of the text".to_owned(),
            Kind::String { .. } | Kind::Template { first: true, .. } => "a string".to_owned(),
            Kind::Template { .. } => "`}`".to_owned(),
            Kind::Word if self.is_keyword(token.text) => format!("the keyword `{}`", token.text),
            _ => format!("`{:.40}`", token.text),
        };
        let mut message = format!("expected {description}, found {found}");
        let is_unimported = |token: Token<'_>| {
            token.kind == Kind::Word
                && FUTURE_KEYWORDS.contains(&token.text)
                && !self.is_keyword(token.text)
        };
        if is_unimported(token) || is_unimported(self.token(self.next.saturating_sub(1))) {
            message = format!("{message}; {NEWER_SYNTAX_HINT}");
        }
        SyntaxError::new(token.at, message)
    }

    /// Runs `parse` one level deeper.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.depth += 1;
        let outer_deepest = std::mem::replace(&mut self.deepest, self.depth - 1);
        let parsed = self.deepen().and_then(|()| parse(self));
        self.deepest = self.deepest.max(outer_deepest);
        self.depth -= 1;
        parsed
    }

    /// Notes that all that has been parsed at this level becomes the operand of an operator.
    pub(super) fn deepen(&mut self) -> Parsed<()> {
        self.deepest += 1;
        if self.deepest > MAX_DEPTH {
            let message = format!("terms nest more than {MAX_DEPTH} levels deep");
            return Err(SyntaxError::new(self.peek().at, message));
        }
        Ok(())
    }

    /// The place to which [`Parser::rewind`] can return.
    pub(super) fn mark(&self) -> Mark {
        Mark { next: self.next, deepest: self.deepest }
    }

    pub(super) fn rewind(&mut self, mark: Mark) {
        self.next = mark.next;
        self.deepest = mark.deepest;
    }
}

#[derive(Clone, Copy)]
pub(super) struct Mark {
    next: usize,
    deepest: usize,
}
