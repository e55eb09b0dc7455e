//! Bodies, and the expressions that are their lines.

use super::{
    Parsed, SyntaxError,
    ast::{Body, Expr, ExprKind, Iteration, Term, TermKind, With},
    parser::Parser,
    terms::{MEMBER, MEMBER_WITH_KEY},
};

impl Parser<'_> {
    pub(super) fn braced_body(&mut self) -> Parsed<Body> {
        self.expect_symbol("{")?;
        self.body("}")
    }

    /// The expressions up to the symbol `end`, which is read too.
    pub(super) fn body(&mut self, end: &str) -> Parsed<Body> {
        if self.at_symbol(end) {
            return Err(SyntaxError::new(self.peek().at, "a body must not be empty"));
        }
        let mut body = Body::new();
        loop {
            body.push(self.nested(Self::expression)?);
            if self.eat_symbol(end)? {
                return Ok(body);
            }
            if !self.eat_symbol(";")? && !self.peek().starts_line {
                return Err(self.expected(&format!("a new line, `;` or `{end}`")));
            }
        }
    }

    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        let at = self.peek().at;
        let has_not = self.eat_keyword("not")?;
        let negates_body = has_not && self.imported.contains(&"not");
        let kind = if negates_body {
            self.negated_body()?
        } else if !has_not && self.eat_keyword("some")? {
            self.some()?
        } else if !has_not && self.eat_keyword("every")? {
            self.every()?
        } else {
            self.statement()?
        };
        Ok(Expr { at, negated: has_not && !negates_body, kind, with: self.with_modifiers()? })
    }

    /// A term, a unification or an assignment.
    fn statement(&mut self) -> Parsed<ExprKind> {
        let left = self.infix()?;
        if self.eat_symbol(":=")? {
            Ok(ExprKind::Assign(left, self.infix()?))
        } else if self.eat_symbol("=")? {
            Ok(ExprKind::Unify(left, self.infix()?))
        } else {
            Ok(ExprKind::Term(left))
        }
    }

    fn negated_body(&mut self) -> Parsed<ExprKind> {
        if self.at_symbol("{") {
            return self.braced_body().map(ExprKind::Not);
        }
        let at = self.peek().at;
        let kind = self.statement()?;
        Ok(ExprKind::Not(vec![Expr { at, negated: false, kind, with: Vec::new() }]))
    }

    fn with_modifiers(&mut self) -> Parsed<Vec<With>> {
        let mut modifiers = Vec::new();
        while self.eat_keyword("with")? {
            let name = self.variable("the document or function to replace")?;
            let target = self.postfix(name)?;
            if !self.eat_keyword("as")? {
                return Err(self.expected("`as`"));
            }
            modifiers.push(With { target, value: self.infix()? });
        }
        Ok(modifiers)
    }

    fn some(&mut self) -> Parsed<ExprKind> {
        let start = self.mark();
        let term = self.infix()?;
        if matches!(term.kind, TermKind::Call(..)) {
            return iteration(term).map(ExprKind::SomeIn);
        }
        self.rewind(start);
        let mut names = Vec::new();
        loop {
            if !self.at_name() {
                return Err(self.expected("the name of a variable"));
            }
            names.push(self.variable("the name of a variable")?);
            if !self.eat_symbol(",")? {
                return Ok(ExprKind::Some(names));
            }
        }
    }

    fn every(&mut self) -> Parsed<ExprKind> {
        let iteration = iteration(self.infix()?)?;
        let mut names = iteration.key.iter().chain(Some(&iteration.value));
        if let Some(term) = names.find(|term| !matches!(term.kind, TermKind::Var(_))) {
            return Err(SyntaxError::new(term.at, "expected the name of a variable"));
        }
        Ok(ExprKind::Every(iteration, self.braced_body()?))
    }
}

/// The parts of `value in domain` or `key, value in domain`.
fn iteration(term: Term) -> Parsed<Box<Iteration>> {
    if let TermKind::Call(name, mut operands) = term.kind
        && (name == MEMBER || name == MEMBER_WITH_KEY)
        && let Some(domain) = operands.pop()
        && let Some(value) = operands.pop()
    {
        return Ok(Box::new(Iteration { key: operands.pop(), value, domain }));
    }
    Err(SyntaxError::new(term.at, "expected `x in xs` or `key, x in xs`"))
}
