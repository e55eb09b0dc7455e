//! Terms: operators, references, calls and scalars.

use super::{
    Parsed, SyntaxError,
    ast::{Term, TermKind},
    lexer::Kind,
    parser::Parser,
    strings::unescape,
};

/// The built-in functions that `x in xs` and `key, x in xs` call.
pub(super) const MEMBER: [&str; 2] = ["internal", "member_2"];
pub(super) const MEMBER_WITH_KEY: [&str; 2] = ["internal", "member_3"];

/// How tightly a comparison binds. Only `in` binds less tightly.
const COMPARISON: u8 = 1;

/// The built-in function that an operator calls, and how tightly the operator binds.
fn operator(symbol: &str) -> Option<(&'static str, u8)> {
    Some(match symbol {
        "==" => ("equal", COMPARISON),
        "!=" => ("neq", COMPARISON),
        "<" => ("lt", COMPARISON),
        "<=" => ("lte", COMPARISON),
        ">" => ("gt", COMPARISON),
        ">=" => ("gte", COMPARISON),
        "|" => ("or", 2),
        "&" => ("and", 3),
        "+" => ("plus", 4),
        "-" => ("minus", 4),
        "*" => ("mul", 5),
        "/" => ("div", 5),
        "%" => ("rem", 5),
        _ => return None,
    })
}

fn call(name: &[&str], operands: Vec<Term>) -> Term {
    let at = operands.first().map_or(super::Position::START, |first| first.at);
    Term { at, kind: TermKind::Call(name.iter().map(|part| (*part).into()).collect(), operands) }
}

impl Parser<'_> {
    /// A term with any operators, also `key, value in collection`.
    pub(super) fn infix(&mut self) -> Parsed<Term> {
        self.nested(|parser| {
            let first = parser.term()?;
            let left = parser.operators(first, COMPARISON)?;
            let left = parser.membership_with_key(left)?;
            parser.memberships(left)
        })
    }

    /// A term with any operators, where a comma ends it.
    pub(super) fn element(&mut self) -> Parsed<Term> {
        self.nested(|parser| {
            let first = parser.term()?;
            parser.rest_of_element(first)
        })
    }

    /// The element that starts with the term `first`.
    pub(super) fn rest_of_element(&mut self, first: Term) -> Parsed<Term> {
        let left = self.operators(first, COMPARISON)?;
        self.memberships(left)
    }

    fn operand(&mut self, binding: u8) -> Parsed<Term> {
        self.nested(|parser| {
            let first = parser.term()?;
            parser.operators(first, binding)
        })
    }

    /// Extends `left` with the operators that bind at least as tightly as `least`.
    fn operators(&mut self, mut left: Term, least: u8) -> Parsed<Term> {
        while self.peek().kind == Kind::Symbol
            && let Some((function, binding)) = operator(self.peek().text)
            && binding >= least
        {
            self.advance()?;
            self.deepen()?;
            left = call(&[function], vec![left, self.operand(binding + 1)?]);
        }
        Ok(left)
    }

    fn memberships(&mut self, mut left: Term) -> Parsed<Term> {
        while self.eat_keyword("in")? {
            self.deepen()?;
            left = call(&MEMBER, vec![left, self.operand(COMPARISON)?]);
        }
        Ok(left)
    }

    fn membership_with_key(&mut self, key: Term) -> Parsed<Term> {
        let start = self.mark();
        if self.eat_symbol(",")?
            && let Ok(value) = self.operand(COMPARISON)
            && self.eat_keyword("in")?
        {
            self.deepen()?;
            return Ok(call(&MEMBER_WITH_KEY, vec![key, value, self.operand(COMPARISON)?]));
        }
        self.rewind(start);
        Ok(key)
    }

    /// A term without operators.
    pub(super) fn term(&mut self) -> Parsed<Term> {
        let at = self.peek().at;
        let head = if self.eat_symbol("(")? {
            let inner = self.infix()?;
            self.expect_symbol(")")?;
            inner
        } else if self.eat_symbol("[")? {
            Term { at, kind: self.nested(Self::array)? }
        } else if self.eat_symbol("{")? {
            Term { at, kind: self.nested(Self::set_or_object)? }
        } else {
            Term { at, kind: self.atom()? }
        };
        self.postfix(head)
    }

    fn atom(&mut self) -> Parsed<TermKind> {
        let token = self.peek();
        let kind = match (token.kind, token.text) {
            (Kind::Number, _) | (Kind::Symbol, "-" | ".") => return self.number(),
            (Kind::Template { first: true, .. }, _) => return self.nested(Self::template),
            (Kind::String { .. }, _) => TermKind::String(unescape(token)?),
            // Outside a head, `contains` is the built-in function.
            (Kind::Word, name) if self.at_name() || name == "contains" => {
                TermKind::Var(name.to_owned())
            }
            (Kind::Word, "null") => TermKind::Null,
            (Kind::Word, "true") => TermKind::Bool(true),
            (Kind::Word, "false") => TermKind::Bool(false),
            _ => return Err(self.expected("a term")),
        };
        self.advance()?;
        Ok(kind)
    }

    fn number(&mut self) -> Parsed<TermKind> {
        let sign = if self.eat_symbol("-")? { "-" } else { "" };
        let point = if self.eat_symbol(".")? { "0." } else { "" };
        let token = self.expect(Kind::Number, "a number")?;
        let is_padded = matches!(token.text.as_bytes(), [b'0', b'0'..=b'9', ..]);
        if point.is_empty() && is_padded {
            return Err(SyntaxError::new(token.at, "a number must not have a leading zero"));
        }
        if !point.is_empty() && token.text.contains('.') {
            return Err(SyntaxError::new(token.at, "a number has at most one decimal point"));
        }
        Ok(TermKind::Number(format!("{sign}{point}{}", token.text)))
    }

    /// The next word as a variable, even if it is a keyword.
    pub(super) fn variable(&mut self, description: &str) -> Parsed<Term> {
        let token = self.expect(Kind::Word, description)?;
        Ok(Term { at: token.at, kind: TermKind::Var(token.text.to_owned()) })
    }

    /// `head` with the keys and the arguments that are attached to it.
    pub(super) fn postfix(&mut self, head: Term) -> Parsed<Term> {
        let term = self.reference(head)?;
        if !(self.peek().is_attached && self.eat_symbol("(")?) {
            return Ok(term);
        }
        let name = term.dotted_name();
        let name = name.ok_or_else(|| SyntaxError::new(term.at, "expected a function's name"))?;
        let args = self.list(Vec::new(), ")")?;
        let is_empty_set = name == ["set"] && args.is_empty();
        let kind = if is_empty_set { TermKind::Set(args) } else { TermKind::Call(name, args) };
        self.reference(Term { at: term.at, kind })
    }

    fn reference(&mut self, head: Term) -> Parsed<Term> {
        let at = head.at;
        let keys = self.keys(false)?;
        if keys.is_empty() {
            return Ok(head);
        }
        if head.is_scalar() {
            return Err(SyntaxError::new(at, "only a collection has keys"));
        }
        let kind = match head.kind {
            TermKind::Ref(head, earlier) => {
                TermKind::Ref(head, earlier.into_iter().chain(keys).collect())
            }
            _ => TermKind::Ref(Box::new(head), keys),
        };
        Ok(Term { at, kind })
    }

    /// Any number of `.name` and `[term]`, with no space before any but perhaps the first.
    pub(super) fn keys(&mut self, may_follow_space: bool) -> Parsed<Vec<Term>> {
        let mut keys = Vec::new();
        while self.peek().is_attached || may_follow_space && keys.is_empty() {
            if self.eat_symbol("[")? {
                keys.push(self.infix()?);
                self.expect_symbol("]")?;
            } else if self.eat_symbol(".")? {
                if !self.peek().is_attached {
                    return Err(self.expected("a name right after the dot"));
                }
                let name = self.expect(Kind::Word, "a name after the dot")?;
                keys.push(Term { at: name.at, kind: TermKind::String(name.text.to_owned()) });
            } else {
                break;
            }
        }
        Ok(keys)
    }
}
