//! A module: its package, imports and rules.

use super::{
    Parsed, SyntaxError, Version,
    ast::{Import, Module, Position},
    lexer::Kind,
    parser::{FUTURE_KEYWORDS, Parser},
};

/// The most segments in a package's name, an import or a rule's head. Evaluation recurses over the
/// documents that they nest.
pub(super) const MAX_SEGMENTS: usize = 32;

/// The longest name of a package or an import. Every rule and every use repeats it.
const MAX_PATH_BYTES: usize = 1024;

impl Parser<'_> {
    pub(super) fn module(mut self) -> Parsed<Module> {
        if !self.eat_keyword("package")? {
            return Err(self.expected("`package`"));
        }
        let package = self.path("the package's name")?;
        let mut imports = Vec::new();
        let mut rules = Vec::new();
        while self.peek().kind != Kind::End {
            if self.eat_keyword("import")? {
                imports.extend(self.import()?);
            } else {
                rules.push(self.rule()?);
            }
        }
        Ok(Module { version: self.version, package, imports, rules })
    }

    fn path(&mut self, description: &str) -> Parsed<Vec<String>> {
        let name = self.variable(description)?;
        let at = name.at;
        let fits = |path: &Vec<String>| {
            path.len() <= MAX_SEGMENTS && path.concat().len() <= MAX_PATH_BYTES
        };
        self.postfix(name)?.dotted_name().filter(fits).ok_or_else(|| {
            let message = format!(
                "{description} must be names or strings: at most {MAX_SEGMENTS}, and of at most \
                 {MAX_PATH_BYTES} bytes together"
            );
            SyntaxError::new(at, message)
        })
    }

    /// An import of a document. Any other import changes how the rest of the module is read.
    fn import(&mut self) -> Parsed<Option<Import>> {
        let at = self.peek().at;
        let path = self.path("the path to import")?;
        match path.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            [root @ ("data" | "input"), keys @ ..] => {
                let name = match self.eat_keyword("as")? {
                    true => self.expect(Kind::Word, "a name")?.text,
                    false => keys.last().unwrap_or(root),
                };
                return Ok(Some(Import { name: name.to_owned(), path }));
            }
            ["rego", "v1"] => self.version = Version::V1,
            ["future", "keywords"] => self.import_keywords(&FUTURE_KEYWORDS),
            ["future", "keywords", "every"] => self.import_keywords(&["every", "in"]),
            ["future", "keywords", "contains"] => self.import_keywords(&["contains"]),
            ["future", "keywords", "if"] => self.import_keywords(&["if"]),
            ["future", "keywords", "in"] => self.import_keywords(&["in"]),
            ["future", "keywords", "not"] => self.import_keywords(&["not"]),
            _ => return Err(unknown_import(at, &path)),
        }
        Ok(None)
    }

    fn import_keywords(&mut self, keywords: &[&'static str]) {
        self.imported.retain(|keyword| !keywords.contains(keyword));
        self.imported.extend(keywords);
    }
}

fn unknown_import(at: Position, path: &[String]) -> SyntaxError {
    let message = format!(
        "cannot import `{}`: expected `data.…`, `input.…`, `rego.v1`, `future.keywords`, or its \
         `contains`, `every`, `if`, `in` or `not`",
        path.join(".")
    );
    SyntaxError::new(at, message)
}
