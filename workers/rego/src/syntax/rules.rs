//! Rules: their heads, bodies and `else` branches.

use super::{
    OLDER_SYNTAX_HINT, Parsed, SyntaxError, Version,
    ast::{Body, Else, ExprKind, Position, Rule, RuleKind, Term, TermKind},
    module::MAX_SEGMENTS,
    parser::Parser,
};

fn older_syntax(at: Position, problem: &str) -> SyntaxError {
    SyntaxError::new(at, format!("{problem}; {OLDER_SYNTAX_HINT}"))
}

impl Parser<'_> {
    pub(super) fn rule(&mut self) -> Parsed<Rule> {
        let is_default = self.eat_keyword("default")?;
        let (mut rule, is_call) = self.head()?;
        if is_default {
            return self.default_rule(rule);
        }
        if !is_call && self.eat_keyword("contains")? {
            rule.kind = RuleKind::MultiValue;
            rule.value = self.infix()?;
        } else if let Some(value) = self.assigned_value()? {
            rule.value = value;
        } else if !is_call && !self.at_keyword("if") {
            self.head_without_value(&mut rule)?;
        }
        let Some(body) = self.rule_body()? else {
            rule.bodies.push(Body::new());
            return Ok(rule);
        };
        rule.bodies.push(body);
        while self.at_keyword("else") {
            let branch = self.else_branch(&rule)?;
            rule.else_branches.push(branch);
        }
        while rule.else_branches.is_empty() && self.at_symbol("{") {
            rule.bodies.push(self.braced_body()?);
        }
        Ok(rule)
    }

    /// A rule with its name, path and parameters, and whether it has parentheses.
    fn head(&mut self) -> Parsed<(Rule, bool)> {
        if !self.at_name() {
            return Err(self.expected("a rule"));
        }
        let name = self.advance()?;
        // Only in a head may a space come before the first bracket.
        let path = self.keys(true)?;
        if path.len() >= MAX_SEGMENTS {
            let message = format!("a rule's head must have at most {MAX_SEGMENTS} segments");
            return Err(SyntaxError::new(name.at, message));
        }
        let is_call = self.eat_symbol("(")?;
        let args = if is_call { self.list(Vec::new(), ")")? } else { Vec::new() };
        Ok((Rule { path, args, ..Rule::new(name.at, name.text) }, is_call))
    }

    fn assigned_value(&mut self) -> Parsed<Option<Term>> {
        if self.eat_symbol(":=")? || self.eat_symbol("=")? {
            return self.infix().map(Some);
        }
        Ok(None)
    }

    /// Reads `p[x]` as v0 does: as a member of the set `p`.
    fn head_without_value(&self, rule: &mut Rule) -> Parsed<()> {
        if rule.path.is_empty() && !self.at_symbol("{") {
            return Err(self.expected("the rule's value or body"));
        }
        if rule.path.len() == 1
            && let Some(member) = rule.path.pop()
        {
            if self.version == Version::V1 {
                let problem = format!("a set's rule must be written `{} contains …`", rule.name);
                return Err(older_syntax(rule.at, &problem));
            }
            rule.kind = RuleKind::MultiValue;
            rule.value = member;
        }
        Ok(())
    }

    fn default_rule(&mut self, rule: Rule) -> Parsed<Rule> {
        let value = self.assigned_value()?.unwrap_or(rule.value);
        let is_closed = |term: &Term| {
            term.is_scalar()
                || matches!(term.kind, TermKind::Comprehension(_) | TermKind::Template(_))
        };
        if !value.all_leaves(&is_closed) {
            let message = "a default value cannot contain variables, references or calls";
            return Err(SyntaxError::new(value.at, message));
        }
        if let Some(arg) = rule.args.iter().find(|arg| !matches!(arg.kind, TermKind::Var(_))) {
            return Err(SyntaxError::new(arg.at, "a default function's arguments must be names"));
        }
        Ok(Rule { kind: RuleKind::Default, value, bodies: vec![Body::new()], ..rule })
    }

    fn rule_body(&mut self) -> Parsed<Option<Body>> {
        if self.eat_keyword("if")? {
            return self.body_after_if().map(Some);
        }
        if !self.at_symbol("{") {
            return Ok(None);
        }
        if self.version == Version::V1 {
            return Err(older_syntax(self.peek().at, "expected `if` before the rule's body"));
        }
        self.braced_body().map(Some)
    }

    /// After `if`, a brace may also start a term: `if {"a", "b"}[x]`. A set alone is a body.
    fn body_after_if(&mut self) -> Parsed<Body> {
        let start = self.mark();
        let has_brace = self.at_symbol("{");
        let expr = self.expression();
        let is_body = match &expr {
            Ok(expr) => matches!(&expr.kind, ExprKind::Term(Term { kind: TermKind::Set(_), .. })),
            Err(_) => true,
        };
        if has_brace && is_body {
            self.rewind(start);
            return self.braced_body();
        }
        Ok(vec![expr?])
    }

    fn else_branch(&mut self, rule: &Rule) -> Parsed<Else> {
        let at = self.advance()?.at;
        let is_ground = rule.path.iter().all(|key| key.all_leaves(&Term::is_scalar));
        if rule.kind == RuleKind::MultiValue || !is_ground {
            let message = "`else` cannot follow a rule that makes a set, or has variable keys";
            return Err(SyntaxError::new(at, message));
        }
        match (self.assigned_value()?, self.rule_body()?) {
            (None, None) => Err(self.expected("a value or a body after `else`")),
            (value, body) => Ok(Else {
                value: value.unwrap_or(Term::true_at(at)),
                body: body.unwrap_or_default(),
            }),
        }
    }
}
