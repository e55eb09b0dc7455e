//! The syntax tree. Its names are OPA's.

use super::Version;

/// A place in a module. Both numbers start at 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(crate) line: u32,
    pub(crate) column: u32,
}

impl Position {
    pub(crate) const START: Position = Position { line: 1, column: 1 };
}

#[derive(Debug)]
pub(crate) struct Module {
    /// V1 also for a v0 module that imports `rego.v1`.
    pub(crate) version: Version,
    pub(crate) package: Vec<String>,
    /// The imports from `data` and `input`.
    pub(crate) imports: Vec<Import>,
    pub(crate) rules: Vec<Rule>,
}

#[derive(Debug)]
pub(crate) struct Import {
    /// The alias, or else the last segment of the path.
    pub(crate) name: String,
    /// The path, which starts with `data` or `input`.
    pub(crate) path: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub(crate) at: Position,
    pub(crate) name: String,
    /// What follows the name in a head such as `name.a[b]`.
    pub(crate) path: Vec<Term>,
    /// A function's parameters. Empty for any other rule.
    pub(crate) args: Vec<Term>,
    pub(crate) kind: RuleKind,
    /// The value, or the set's member.
    pub(crate) value: Term,
    /// The alternatives of `head { … } { … }`. A rule without a body has one that is empty.
    pub(crate) bodies: Vec<Body>,
    pub(crate) else_branches: Vec<Else>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RuleKind {
    /// `p := value`
    SingleValue,
    /// `p contains member`
    MultiValue,
    /// `default p := value`
    Default,
}

#[derive(Debug)]
pub(crate) struct Else {
    pub(crate) value: Term,
    pub(crate) body: Body,
}

pub(crate) type Body = Vec<Expr>;

/// One line of a body.
#[derive(Debug)]
pub(crate) struct Expr {
    pub(crate) at: Position,
    pub(crate) negated: bool,
    pub(crate) kind: ExprKind,
    pub(crate) with: Vec<With>,
}

#[derive(Debug)]
pub(crate) enum ExprKind {
    Term(Term),
    /// `a = b`
    Unify(Term, Term),
    /// `a := b`
    Assign(Term, Term),
    /// `some a, b`
    Some(Vec<Term>),
    /// `some key, value in domain`
    SomeIn(Box<Iteration>),
    /// `every key, value in domain { … }`
    Every(Box<Iteration>, Body),
    /// `not` as `future.keywords.not` has it, which covers all of an expression or a body.
    Not(Body),
}

#[derive(Debug)]
pub(crate) struct Iteration {
    pub(crate) key: Option<Term>,
    pub(crate) value: Term,
    pub(crate) domain: Term,
}

/// `with target as value`
#[derive(Debug)]
pub(crate) struct With {
    pub(crate) target: Term,
    pub(crate) value: Term,
}

#[derive(Debug)]
pub(crate) struct Term {
    pub(crate) at: Position,
    pub(crate) kind: TermKind,
}

#[derive(Debug)]
pub(crate) enum TermKind {
    Null,
    Bool(bool),
    /// A number, as it is written.
    Number(String),
    String(String),
    /// The texts and the expressions of `$"…{…}…"`, in order.
    Template(Vec<Expr>),
    Var(String),
    /// A head, which is not itself a reference, and the keys that follow it.
    Ref(Box<Term>, Vec<Term>),
    /// A function's dotted name and its arguments. An operator is a call of its built-in function.
    Call(Vec<String>, Vec<Term>),
    Array(Vec<Term>),
    Set(Vec<Term>),
    Object(Vec<(Term, Term)>),
    Comprehension(Box<Comprehension>),
}

#[derive(Debug)]
pub(crate) struct Comprehension {
    pub(crate) collection: Collection,
    /// The element, or an object's key and value.
    pub(crate) head: Vec<Term>,
    pub(crate) body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Collection {
    Array,
    Set,
    Object,
}

impl Rule {
    /// A rule whose value is `true`, and which has no body yet.
    pub(super) fn new(at: Position, name: &str) -> Rule {
        Rule {
            at,
            name: name.to_owned(),
            path: Vec::new(),
            args: Vec::new(),
            kind: RuleKind::SingleValue,
            value: Term::true_at(at),
            bodies: Vec::new(),
            else_branches: Vec::new(),
        }
    }
}

impl Term {
    pub(super) fn true_at(at: Position) -> Term {
        Term { at, kind: TermKind::Bool(true) }
    }

    /// A reference's head and keys. Any other term is a head without keys.
    pub(crate) fn head_and_keys(&self) -> (&Term, &[Term]) {
        match &self.kind {
            TermKind::Ref(head, keys) => (head, keys),
            _ => (self, &[]),
        }
    }

    /// The segments of a term such as `a.b["c"]`, which is a name followed only by strings.
    pub(crate) fn dotted_name(&self) -> Option<Vec<String>> {
        let (head, keys) = self.head_and_keys();
        let TermKind::Var(name) = &head.kind else { return None };
        let keys = keys.iter().map(|key| match &key.kind {
            TermKind::String(text) => Some(text.clone()),
            _ => None,
        });
        std::iter::once(Some(name.clone())).chain(keys).collect()
    }

    pub(crate) fn is_scalar(&self) -> bool {
        use TermKind::{Bool, Null, Number, String};
        matches!(self.kind, Null | Bool(_) | Number(_) | String(_))
    }

    /// Whether `test` holds for the term, or for every term within its arrays, sets and objects.
    pub(crate) fn all_leaves(&self, test: &impl Fn(&Term) -> bool) -> bool {
        match &self.kind {
            TermKind::Array(items) | TermKind::Set(items) => {
                items.iter().all(|item| item.all_leaves(test))
            }
            TermKind::Object(entries) => {
                entries.iter().all(|(key, value)| key.all_leaves(test) && value.all_leaves(test))
            }
            _ => test(self),
        }
    }
}

impl From<Term> for Expr {
    fn from(term: Term) -> Expr {
        Expr { at: term.at, negated: false, kind: ExprKind::Term(term), with: Vec::new() }
    }
}
