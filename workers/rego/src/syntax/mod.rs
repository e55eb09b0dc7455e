//! Reads Rego's text into a syntax tree.

pub(crate) mod ast;
mod collections; // Arrays, sets, objects and comprehensions.
mod expressions;
mod lexer;
mod module; // The package and the imports.
mod parser; // The cursor over tokens, and which words are keywords.
mod rules;
mod strings;
mod terms;

use ast::Position;
use parser::Parser;

/// The longest module: more than the API server stores in one object.
const MAX_MODULE_BYTES: usize = 2 << 20;

/// The way forward for a v0 module that uses the keywords of v1.
pub(crate) const NEWER_SYNTAX_HINT: &str = "this module is Rego v0, where `if`, `contains`, `in` \
    and `every` are not keywords: add `import future.keywords`, or set the version to v1";

/// The way forward for a v1 module that is written as v0 was.
pub(crate) const OLDER_SYNTAX_HINT: &str =
    "this module is Rego v1: rewrite it with `opa fmt --v0-v1`, or load it as v0";

/// A version of the language.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Version {
    /// Rego before OPA 1.0. A module can import the newer keywords.
    V0,
    /// Rego since OPA 1.0, which requires `if` and `contains`.
    V1,
}

/// What is wrong with a module, and where.
#[derive(Clone, Debug)]
pub(crate) struct SyntaxError {
    pub(crate) at: Position,
    pub(crate) message: String,
}

impl SyntaxError {
    fn new(at: Position, message: impl Into<String>) -> Self {
        SyntaxError { at, message: message.into() }
    }
}

type Parsed<T> = Result<T, SyntaxError>;

pub(crate) fn parse_module(text: &str, version: Version) -> Parsed<ast::Module> {
    parser(text, version)?.module()
}

/// Parses a single term, into a module whose one rule has the term as its value.
pub(crate) fn parse_query(text: &str, version: Version) -> Parsed<ast::Module> {
    let mut parser = parser(text, version)?;
    let rule = ast::Rule { value: parser.infix()?, ..ast::Rule::new(Position::START, "") };
    parser.expect(lexer::Kind::End, "the end of the query")?;
    let rules = vec![ast::Rule { bodies: vec![ast::Body::new()], ..rule }];
    Ok(ast::Module { version, package: Vec::new(), imports: Vec::new(), rules })
}

fn parser(text: &str, version: Version) -> Parsed<Parser<'_>> {
    if text.len() > MAX_MODULE_BYTES {
        let message = format!("the module is longer than {} MiB", MAX_MODULE_BYTES >> 20);
        return Err(SyntaxError::new(Position::START, message));
    }
    Ok(Parser::new(lexer::tokenize(text)?, version))
}
