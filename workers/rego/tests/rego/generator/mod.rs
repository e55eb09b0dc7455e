//! Writes random modules. They are mostly well typed, so that OPA's type checker lets them run, and
//! draw on few values, so that their tests often hold.

mod bodies;
mod terms;

use fastrand::Rng;
use serde_json::{Value as Json, json};
use usher_rego::Version;

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Number,
    Text,
    /// An array of numbers.
    List,
    /// A set of numbers.
    Set,
    /// An object from texts to numbers.
    Map,
    /// An object with a `name`, a `size`, and perhaps `ports` and `labels`.
    Item,
}

const TYPES: [Type; 6] = [Type::Number, Type::Text, Type::List, Type::Set, Type::Map, Type::Item];

/// What a rule can be used as.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Value(Type),
    Condition,
    /// A function from one value to another.
    Function(Type, Type),
    Predicate(Type),
    /// A set of objects with a `field` and a `size`.
    Findings,
    /// An object of objects.
    Nested,
}

pub(crate) struct Generator {
    rng: Rng,
    version: Version,
    /// Whether `in`, `every`, `if` and `contains` are keywords.
    has_keywords: bool,
    has_newer_not: bool,
    rules: Vec<(String, Shape)>,
    variables: Vec<(String, Type)>,
    /// The names that the innermost body has used, which it may not declare any more.
    used: Vec<String>,
    next_variable: usize,
    depth: usize,
}

/// A module without its `package` line.
pub(crate) struct Generated {
    pub(crate) text: String,
    /// Rules that each give the text of another rule's value.
    pub(crate) outputs: Vec<String>,
    pub(crate) input: Json,
}

/// What lies under `data`.
pub(crate) fn data() -> Json {
    let mut rng = Rng::with_seed(0);
    let mut items = || json!({"a": item(&mut rng), "b": item(&mut rng)});
    json!({"inventory": {"x": items(), "y": items()}})
}

fn item(rng: &mut Rng) -> Json {
    let mut item = json!({"name": text(rng), "size": rng.u8(..4)});
    if rng.u8(..4) > 0 {
        item["ports"] = list(rng);
        item["labels"] = map(rng);
    }
    item
}

fn text(rng: &mut Rng) -> &'static str {
    ["a", "b", "c"][rng.usize(..3)]
}

fn list(rng: &mut Rng) -> Json {
    (0..rng.u8(..4)).map(|_| rng.u8(..4)).collect()
}

fn map(rng: &mut Rng) -> Json {
    (0..rng.u8(..4)).map(|_| (text(rng), rng.u8(..4))).collect()
}

pub(crate) fn generate(seed: u64, version: Version) -> Generated {
    let mut rng = Rng::with_seed(seed);
    let items = Vec::from_iter((0..rng.u8(1..4)).map(|_| item(&mut rng)));
    let input = json!({
        "n": rng.u8(..4), "s": text(&mut rng), "list": list(&mut rng), "map": map(&mut rng),
        "item": item(&mut rng), "items": items, "flag": rng.bool(), "none": null,
    });
    let imports = version == Version::V0 && rng.bool();
    let mut generator = Generator {
        has_newer_not: rng.u8(..8) == 0,
        rng,
        version,
        has_keywords: imports || version == Version::V1,
        rules: Vec::new(),
        variables: Vec::new(),
        used: Vec::new(),
        next_variable: 0,
        depth: 0,
    };
    let mut lines = Vec::from_iter(imports.then(|| "import future.keywords".to_owned()));
    if generator.has_newer_not {
        lines.push("import future.keywords.not".to_owned());
    }
    lines.push("import input.item as thing".to_owned());
    let mut outputs = Vec::new();
    for index in 0..6 {
        let name = format!("r{index}");
        let shape = generator.rule(&name, &mut lines);
        if !matches!(shape, Shape::Function(..) | Shape::Predicate(_)) {
            lines.push(format!("out{index} := sprintf(\"%v\", [[v | v := {name}]])"));
            outputs.push(format!("out{index}"));
        }
        generator.rules.push((name, shape));
    }
    Generated { text: lines.join("\n"), outputs, input }
}

impl Generator {
    fn one_in(&mut self, count: usize) -> bool {
        self.rng.usize(..count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn rule(&mut self, name: &str, lines: &mut Vec<String>) -> Shape {
        let value = self.pick(&TYPES);
        let argument = self.pick(&TYPES);
        let shape = self.pick(&[
            Shape::Value(value),
            Shape::Value(Type::Set),
            Shape::Value(Type::Map),
            Shape::Condition,
            Shape::Function(argument, value),
            Shape::Predicate(argument),
            Shape::Findings,
            Shape::Nested,
        ]);
        let is_partial = !self.one_in(4);
        for _ in 0..self.rng.u8(1..3) {
            lines.push(self.definition(name, shape, is_partial));
        }
        match shape {
            Shape::Condition if self.one_in(2) => lines.push(format!("default {name} := false")),
            Shape::Function(_, Type::Number) if self.one_in(2) => {
                lines.push(format!("default {name}(_) := 7"));
            }
            _ => {}
        }
        shape
    }

    fn definition(&mut self, name: &str, shape: Shape, is_partial: bool) -> String {
        self.variables.clear();
        self.used.clear();
        let mut head = name.to_owned();
        if let Shape::Function(argument, _) | Shape::Predicate(argument) = shape {
            head = format!("{name}({})", self.parameter(argument));
        }
        let parameters = self.variables.clone();
        let body = self.rule_body();
        let member = match shape {
            Shape::Value(Type::Set) if is_partial => self.term(Type::Number),
            Shape::Findings => {
                let field = self.term(Type::Text);
                format!(r#"{{"field": {field}, "size": {}}}"#, self.term(Type::Number))
            }
            Shape::Value(Type::Map) if is_partial => {
                return format!("{name}[{}] := {} {body}", self.term(Type::Text), self.number());
            }
            Shape::Nested => {
                let first = self.term(Type::Text);
                return format!(
                    "{name}[{first}][{}] := {} {body}",
                    self.term(Type::Text),
                    self.number()
                );
            }
            Shape::Condition | Shape::Predicate(_) => {
                self.variables = parameters;
                return format!("{head} {body}{}", self.chained_body());
            }
            Shape::Value(value) | Shape::Function(_, value) => {
                let mut definition = format!("{head} := {} {body}", self.term(value));
                while self.one_in(3) {
                    self.variables.clone_from(&parameters);
                    let body = self.rule_body();
                    definition += &format!(" else := {} {body}", self.term(value));
                }
                return definition;
            }
        };
        if self.has_keywords {
            return format!("{name} contains {member} {body}");
        }
        format!("{name}[{member}] {body}")
    }

    fn parameter(&mut self, of: Type) -> String {
        match (of, self.rng.u8(..6)) {
            (_, 0) => "_".to_owned(),
            (Type::Number, 1) => self.rng.u8(..4).to_string(),
            (Type::Text, 1) => format!("{:?}", text(&mut self.rng)),
            (Type::List, 1) => format!("[{}, _]", self.declare(Type::Number)),
            _ => self.declare(of),
        }
    }

    fn rule_body(&mut self) -> String {
        let keyword = if self.has_keywords { "if " } else { "" };
        format!("{keyword}{{\n{}\n}}", self.body("\n"))
    }

    fn chained_body(&mut self) -> String {
        if self.version == Version::V1 || !self.one_in(3) {
            return String::new();
        }
        format!(" {{\n{}\n}}", self.body("\n"))
    }
}
