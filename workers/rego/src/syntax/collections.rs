//! What stands between brackets and braces. Each function starts after the opening one.

use super::{
    Parsed,
    ast::{Body, Collection, Comprehension, Term, TermKind},
    parser::Parser,
};

fn comprehension(collection: Collection, head: Vec<Term>, body: Body) -> TermKind {
    TermKind::Comprehension(Box::new(Comprehension { collection, head, body }))
}

impl Parser<'_> {
    pub(super) fn array(&mut self) -> Parsed<TermKind> {
        if self.eat_symbol(",")? || self.at_symbol("]") {
            return self.list(Vec::new(), "]").map(TermKind::Array);
        }
        let first = self.term()?;
        if let Some(body) = self.comprehension_body("]")? {
            return Ok(comprehension(Collection::Array, vec![first], body));
        }
        let first = self.rest_of_element(first)?;
        self.list(vec![first], "]").map(TermKind::Array)
    }

    pub(super) fn set_or_object(&mut self) -> Parsed<TermKind> {
        if self.eat_symbol("}")? {
            return Ok(TermKind::Object(Vec::new()));
        }
        self.eat_symbol(",")?;
        let first = self.term()?;
        if let Some(body) = self.comprehension_body("}")? {
            return Ok(comprehension(Collection::Set, vec![first], body));
        }
        let first = self.rest_of_element(first)?;
        if self.eat_symbol(":")? {
            return self.object(first);
        }
        self.list(vec![first], "}").map(TermKind::Set)
    }

    fn object(&mut self, key: Term) -> Parsed<TermKind> {
        let value = self.term()?;
        if let Some(body) = self.comprehension_body("}")? {
            return Ok(comprehension(Collection::Object, vec![key, value], body));
        }
        let mut entries = vec![(key, self.rest_of_element(value)?)];
        while self.has_more("}")? {
            let key = self.element()?;
            self.expect_symbol(":")?;
            entries.push((key, self.element()?));
        }
        Ok(TermKind::Object(entries))
    }

    /// The body after a `|`. That is a union instead if a comma follows: `[a | b, c]`.
    fn comprehension_body(&mut self, end: &str) -> Parsed<Option<Body>> {
        let start = self.mark();
        if !self.eat_symbol("|")? {
            return Ok(None);
        }
        match self.body(end) {
            Err(_) if self.at_symbol(",") => {
                self.rewind(start);
                Ok(None)
            }
            body => body.map(Some),
        }
    }

    /// `items`, and the elements that follow them up to the symbol `end`.
    pub(super) fn list(&mut self, mut items: Vec<Term>, end: &str) -> Parsed<Vec<Term>> {
        if items.is_empty() {
            if self.eat_symbol(end)? {
                return Ok(items);
            }
            items.push(self.element()?);
        }
        while self.has_more(end)? {
            items.push(self.element()?);
        }
        Ok(items)
    }

    /// Reads what follows an element, and tells whether another element comes.
    fn has_more(&mut self, end: &str) -> Parsed<bool> {
        let has_comma = self.eat_symbol(",")?;
        if self.eat_symbol(end)? {
            return Ok(false);
        }
        if has_comma { Ok(true) } else { Err(self.expected(&format!("`,` or `{end}`"))) }
    }
}
