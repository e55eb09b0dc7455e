//! Random bodies.

use usher_rego::Version;

use super::{Generator, Shape, TYPES, Type};

impl Generator {
    /// A variable that has not been used in the rule.
    pub(super) fn declare(&mut self, of: Type) -> String {
        self.next_variable += 1;
        let name = format!("v{}", self.next_variable);
        self.variables.push((name.clone(), of));
        self.used.push(name.clone());
        name
    }

    /// A variable to assign to, which may hide one of an outer body.
    fn declare_or_shadow(&mut self, of: Type) -> String {
        let outer = self.variables.iter().position(|(name, _)| !self.used.contains(name));
        let Some(outer) = outer.filter(|_| self.one_in(3)) else { return self.declare(of) };
        self.variables[outer].1 = of;
        self.used.push(self.variables[outer].0.clone());
        self.variables[outer].0.clone()
    }

    /// Some bodies declare nothing, and have their lines shuffled for the compiler to put in order.
    pub(super) fn body(&mut self, separator: &str) -> String {
        let is_shuffled = self.one_in(3);
        let mut lines = Vec::new();
        for _ in 0..self.rng.u8(..3) {
            lines.push(self.binding(!is_shuffled));
        }
        for _ in usize::from(!lines.is_empty() && self.one_in(2))..self.rng.usize(1..3) {
            lines.push(self.condition());
        }
        if is_shuffled {
            self.rng.shuffle(&mut lines);
            // OPA may run an `every` before a later line has bound its domain, and it then fails.
            lines.sort_by_key(|line| line.starts_with("every"));
        }
        lines.join(separator)
    }

    /// Runs `write` for a nested body, whose variables do not outlast it.
    pub(super) fn nested(&mut self, write: impl FnOnce(&mut Self) -> String) -> String {
        let variables = self.variables.clone();
        let used = std::mem::take(&mut self.used);
        self.depth += 1;
        let text = write(self);
        self.depth -= 1;
        self.variables = variables;
        self.used.extend(used);
        text
    }

    /// A collection, with the types of its keys and its values.
    fn domain(&mut self) -> (String, Type, Type) {
        match self.rng.u8(..6) {
            0 => (self.term(Type::Set), Type::Number, Type::Number),
            1 => (self.term(Type::Map), Type::Text, Type::Number),
            2 | 3 => ("input.items".to_owned(), Type::Number, Type::Item),
            4 => (
                self.pick(&["data.inventory.x", "data.inventory[_]"]).into(),
                Type::Text,
                Type::Item,
            ),
            _ => (self.term(Type::List), Type::Number, Type::Number),
        }
    }

    fn binding(&mut self, declares: bool) -> String {
        let assign = if declares { ":=" } else { "=" };
        match self.rng.u8(..12) {
            0..=2 => {
                let (domain, key, value) = self.domain();
                let key = if self.one_in(2) { "_".to_owned() } else { self.declare(key) };
                format!("{} {assign} {domain}[{key}]", self.declare(value))
            }
            3 | 4 if declares && self.has_keywords => {
                let (domain, key, value) = self.domain();
                let key = if self.one_in(2) { String::new() } else { self.declare(key) + ", " };
                format!("some {key}{} in {domain}", self.declare(value))
            }
            5 => {
                let list = format!("array.slice({}, 0, 2)", self.term(Type::List));
                format!("[{}, _] {assign} {list}", self.declare(Type::Number))
            }
            6 => {
                let first = self.number();
                let second = self.term(Type::Text);
                let left = format!(r#"{{"a": {}, "b": {second}}}"#, self.declare(Type::Number));
                format!(r#"{left} = {{"b": {}, "a": {first}}}"#, self.declare(Type::Text))
            }
            7 | 8 if let Some(rule) = self.rule_of(Shape::Findings) => {
                let field = self.term(Type::Text);
                format!(r#"{rule}[{{"field": {field}, "size": {}}}]"#, self.declare(Type::Number))
            }
            9 if let Some(rule) = self.rule_of(Shape::Nested) => {
                let first = if self.one_in(2) { r#""a""#.into() } else { self.declare(Type::Text) };
                format!("{rule}[{first}][_] = {}", self.declare(Type::Number))
            }
            // OPA's compiler crashes on some template strings within objects.
            10 if self.version == Version::V1 && self.depth == 0 => {
                let of = self.pick(&TYPES);
                let value = self.term(of);
                format!("{} {assign} $\"<{{ {value} }}>\"", self.declare(Type::Text))
            }
            _ => {
                let of = self.pick(&TYPES);
                let value = self.term(of) + &self.with();
                let name = if declares { self.declare_or_shadow(of) } else { self.declare(of) };
                format!("{name} {assign} {value}")
            }
        }
    }

    fn with(&mut self) -> String {
        match self.rng.u8(..40) {
            0 | 1 => format!(" with input.n as {}", self.number()),
            2 => format!(" with input.item.labels as {}", self.term(Type::Map)),
            3 => format!(" with data.inventory.x.c as {}", self.term(Type::Item)),
            4 => format!(" with count as {}", self.pick(&["2", "sum"])),
            5 if let Some(rule) = self.rule_of(Shape::Value(Type::Set)) => {
                format!(" with {rule} as {{1, 3}}")
            }
            6 if let Some(rule) = self.rule_of(Shape::Predicate(Type::Number)) => {
                format!(" with {rule} as true")
            }
            _ => String::new(),
        }
    }

    fn condition(&mut self) -> String {
        if self.has_keywords && self.depth < 2 && self.one_in(8) {
            let (domain, key, value) = self.domain();
            // OPA misreads a domain if the body declares one of its variables again.
            let used = self.used.clone();
            return self.nested(|inner| {
                inner.used = used;
                let key = inner.declare(key);
                let value = inner.declare(value);
                format!(
                    "every {key}, {value} in {domain} {{ [{key}, {value}]; {} }}",
                    inner.body("; ")
                )
            });
        }
        if self.one_in(10) {
            // `not` makes the wildcard unsafe.
            let not = if !self.has_newer_not && self.one_in(20) { "not " } else { "" };
            return format!("{not}{}[_] == {}", self.term(Type::List), self.number());
        }
        if self.has_newer_not && self.depth < 2 && self.one_in(8) {
            return format!("not {{ {} }}", self.nested(|inner| inner.body("; ")));
        }
        let not = if self.one_in(3) { "not " } else { "" };
        let test = self.test();
        // After the newer `not`, a brace starts a body.
        let not = if self.has_newer_not && test.starts_with('{') { "" } else { not };
        format!("{not}{test}{}", self.with())
    }

    fn test(&mut self) -> String {
        let of = self.pick(&TYPES);
        let predicates = self.rules.iter().filter_map(|(name, shape)| match shape {
            Shape::Predicate(argument) => Some((name.clone(), *argument)),
            _ => None,
        });
        let predicate = self.rng.choice(Vec::from_iter(predicates));
        match self.rng.u8(..12) {
            0..=2 if let Some((name, argument)) = predicate => {
                format!("{name}({})", self.term(argument))
            }
            3 if let Some(rule) = self.rule_of(Shape::Condition) => rule,
            4 => format!("{}[{}]", self.term(Type::Set), self.number()),
            5 => self.pick(&["input.flag", "input.absent", "input.none", "thing.ports"]).into(),
            6 if self.has_keywords => format!("{} in {}", self.number(), self.term(Type::List)),
            7 => format!("{} {} {}", self.term(of), self.pick(&["==", "=", "!="]), self.term(of)),
            _ => {
                let operator = self.pick(&["<=", ">=", "!=", "==", "<"]);
                format!("{} {operator} {}", self.number(), self.number())
            }
        }
    }

    pub(super) fn rule_of(&mut self, wanted: Shape) -> Option<String> {
        let names = self.rules.iter().filter(|(_, shape)| *shape == wanted);
        self.rng.choice(Vec::from_iter(names)).map(|(name, _)| name.clone())
    }
}
