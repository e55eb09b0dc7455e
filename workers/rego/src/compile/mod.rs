//! Compiles modules into a [`Program`].
//!
//! 1. [`outline`] groups the rules by the document that they define.
//! 2. [`resolve`] gives names their meaning, and flattens each body into [`goal`]s.
//! 3. [`lower`] puts the goals in an order in which every variable has a value before it is read,
//!    and makes steps of them.
//! 4. [`recursion`] refuses rules that depend on themselves.

mod error;
mod goal;
mod lower;
mod outline;
mod recursion;
mod resolve;

use std::time::SystemTime;

use bumpalo::Bump;
use self_cell::MutBorrow;

pub use self::error::{CompileError, CompileErrorKind};
use self::{error::Problem, outline::Outline, resolve::Findings};
use crate::{
    program::{Code, OwnedCode, Program, Reads, RuleId},
    runtime::Context,
    syntax::{
        self, NEWER_SYNTAX_HINT, Version,
        ast::{self, Position},
    },
};

/// What compiling may cost, in the meter's units. Visiting a term costs [`TERM_COST`].
const BUDGET: u64 = 50_000_000;
const TERM_COST: usize = 10;

/// The text of a module.
#[derive(Clone, Copy, Debug)]
pub struct Module<'a> {
    /// What messages call the module.
    pub name: &'a str,
    pub text: &'a str,
}

/// A parsed module.
struct Source<'a> {
    name: &'a str,
    syntax: ast::Module,
}

impl Program {
    /// Compiles `modules` together, so that each can refer to the rules of the others.
    pub fn compile(modules: &[Module<'_>], version: Version) -> Result<Program, CompileError> {
        Ok(build(&parse(modules, version)?, None)?.0)
    }

    /// Compiles `modules` with a query: a term, such as `[x | data.a[x]]`, that becomes a rule
    /// outside `data`.
    pub fn compile_with_query(
        modules: &[Module<'_>],
        version: Version,
        query: &str,
    ) -> Result<(Program, RuleId), CompileError> {
        let name = "query";
        let syntax = syntax::parse_query(query, version);
        let syntax = syntax.map_err(|error| Problem::from(error).within(name))?;
        build(&parse(modules, version)?, Some(&Source { name, syntax }))
    }
}

fn parse<'a>(modules: &[Module<'a>], version: Version) -> Result<Vec<Source<'a>>, CompileError> {
    let parse = |&Module { name, text }: &Module<'a>| match syntax::parse_module(text, version) {
        Ok(syntax) => Ok(Source { name, syntax }),
        Err(error) => Err(Problem::from(error).within(name)),
    };
    modules.iter().map(parse).collect()
}

/// The program, and the rule that is its query if it has one.
fn build(sources: &[Source], query: Option<&Source>) -> Result<(Program, RuleId), CompileError> {
    let mut reads = Reads::default();
    let code = OwnedCode::try_new(MutBorrow::new(Bump::new()), |arena| {
        let arena = &*arena.borrow_mut();
        let mut cx = context(arena);
        let outline = Outline::new(arena, sources, query)?;
        let mut findings = Findings::default();
        let definitions = resolve::resolve(&mut cx, &outline, &mut findings)?;
        let lowered = lower::lower(cx, &outline, &definitions, &findings.targets)?;
        recursion::check(&outline, &lowered.dependencies)?;
        reads = findings.reads;
        Ok::<_, CompileError>(Code { rules: lowered.rules, root: outline.root })
    })?;
    let packages = sources.iter().map(|source| source.syntax.package.clone()).collect();
    Ok((Program { code, packages, reads }, outline::QUERY))
}

fn context(arena: &Bump) -> Context<'_> {
    Context::new(arena, SystemTime::UNIX_EPOCH, BUDGET, &|| false)
}

impl Source<'_> {
    /// The error for a problem in `rule`, which is one of this module's.
    fn error(&self, rule: &ast::Rule, mut problem: Problem) -> CompileError {
        if problem.kind == CompileErrorKind::TooLarge {
            problem.at = rule.at;
        }
        // To v0, `f(x) := y if { … }` is a function without a body and then a rule called `if`.
        let is_misread = |other: &ast::Rule| other.name == "if" && other.at.line == rule.at.line;
        if self.syntax.version == Version::V0 && self.syntax.rules.iter().any(is_misread) {
            problem.message = format!("{}; {NEWER_SYNTAX_HINT}", problem.message);
        }
        problem.within(self.name)
    }

    fn location(&self, at: Position) -> String {
        format!("{}:{}", self.name, at.line)
    }
}
