//! Random terms of a given type. Some are undefined, and some have another type when they run.

use super::{Generator, Shape, TYPES, Type, text};
use usher_rego::Version;

/// How deep terms and bodies nest.
const MAX_DEPTH: usize = 4;

impl Generator {
    pub(super) fn number(&mut self) -> String {
        self.term(Type::Number)
    }

    pub(super) fn term(&mut self, of: Type) -> String {
        let variables = Vec::from_iter(self.variables.iter().filter(|(_, it)| *it == of).cloned());
        let functions = self.rules.iter().filter_map(|(name, shape)| match shape {
            Shape::Function(argument, value) if *value == of => Some((name.clone(), *argument)),
            _ => None,
        });
        let function = self.rng.choice(Vec::from_iter(functions));
        let may_nest = self.depth < MAX_DEPTH;
        self.depth += 1;
        let term = match self.rng.u8(..40) {
            0..=17 if !variables.is_empty() => {
                let (name, _) = self.pick(&variables);
                self.used.push(name.clone());
                name
            }
            0..=3 | 18..=21 if let Some(rule) = self.rule_of(Shape::Value(of)) => rule,
            4..=7 | 22..=25 if may_nest && let Some((name, argument)) = function => {
                format!("{name}({})", self.term(argument))
            }
            26 => self.pick(&["input.absent", "input.s", "input.none", "input.map"]).into(),
            8..=11 | 27..=34 if may_nest => self.compound(of),
            _ => self.simple(of),
        };
        self.depth -= 1;
        term
    }

    fn simple(&mut self, of: Type) -> String {
        let is_literal = self.one_in(2);
        match of {
            Type::Number if is_literal => self.rng.u8(..4).to_string(),
            Type::Number => self.pick(&["input.n", "thing.size", "data.inventory.y.a.size"]).into(),
            Type::Text if is_literal => format!("{:?}", text(&mut self.rng)),
            Type::Text => self.pick(&["input.s", "input.items[0].name", "`a`"]).into(),
            Type::List => self.pick(&["input.list", "thing.ports", "[1, 2]", "[3, 1, 3]"]).into(),
            Type::Set => self.pick(&["{1, 2}", "{0, 2, 3}", "{1}"]).into(),
            Type::Map => self.pick(&["input.map", "thing.labels", r#"{"b": 2, "a": 1}"#]).into(),
            Type::Item => self.pick(&["thing", "input.items[0]", "data.inventory.x.b"]).into(),
        }
    }

    fn compound(&mut self, of: Type) -> String {
        let any = self.pick(&TYPES);
        match (of, self.rng.u8(..6)) {
            (Type::Number, 0) => format!("{}.size", self.term(Type::Item)),
            (Type::Number, 1) => {
                let collection = self.pick(&[Type::List, Type::Set, Type::Map]);
                format!("count({})", self.term(collection))
            }
            (Type::Number, 2) => format!("{}[{}]", self.term(Type::Map), self.term(Type::Text)),
            (Type::Number, 3) => format!("{}[{}]", self.term(Type::List), self.number()),
            (Type::Number, _) => {
                let operator = self.pick(&["+", "-", "*", "%"]);
                format!("({} {operator} {} * {})", self.number(), self.number(), self.number())
            }
            (Type::Text, 0 | 1) => format!("sprintf(\"<%v>\", [{}])", self.term(any)),
            (Type::Text, 3) if self.version == Version::V0 => {
                format!("sprintf(\"%v\", [any([input.flag, {} > 1])])", self.number())
            }
            (Type::Text, _) => format!("{}.name", self.term(Type::Item)),
            (Type::List, 0) => format!("[{}, {}]", self.number(), self.number()),
            (Type::List, 1) => format!("sort({})", self.term(Type::Set)),
            (Type::List, _) => format!("[{}]", self.comprehension(false)),
            (Type::Set, 0) => format!("{{{}, {}}}", self.number(), self.number()),
            (Type::Set, 1 | 2) => {
                let operator = self.pick(&["|", "&", "-"]);
                format!("({} {operator} {})", self.term(Type::Set), self.term(Type::Set))
            }
            (Type::Set, _) => format!("{{{}}}", self.comprehension(false)),
            (Type::Map, 0 | 1) => format!("{{{}: {}}}", self.term(Type::Text), self.number()),
            (Type::Map, 2) => format!("object.get({}, \"labels\", {{}})", self.term(Type::Item)),
            (Type::Map, _) => format!("{{{}}}", self.comprehension(true)),
            (Type::Item, 0 | 1) => format!("input.items[{}]", self.number()),
            (Type::Item, _) => format!("data.inventory.y[{}]", self.term(Type::Text)),
        }
    }

    fn comprehension(&mut self, has_key: bool) -> String {
        self.nested(|inner| {
            let body = inner.body("; ");
            let key = if has_key { inner.term(Type::Text) + ": " } else { String::new() };
            format!("{key}{} | {body}", inner.number())
        })
    }
}
