//! Seeded random input, which must never cause a panic.

use fastrand::Rng;
use serde_json::{Value, json};
use usher_cel::{Arena, Evaluation, Expect, Program, Scope, json::Document};

use crate::support::{document, scope, with_object};

/// Each `#` is an operand.
const FORMS: &str = "# + #;# - #;# * #;# / #;# % #;-#;!#;# < #;# == #;# in #;# && #;# ? # : #;#[#];\
    #[?#];#.?a.b;has(#.a);[#, ?#];{#: #, #: #};size(#);int(#);uint(#);double(#);string(#);bytes(#);\
    type(#);timestamp(#);duration(#);timestamp(#).getHours(#);timestamp(#) + duration(#);\
    #.charAt(#);#.indexOf(#, #);#.lastIndexOf(#, #);#.substring(#, #);#.replace(#, #, #);\
    #.split(#, #);#.join(#);#.format([#, #]);strings.quote(#);#.matches(#);#.find(#);#.findAll(#, #);\
    #.sum();#.min();#.isSorted();#.sort();#.slice(#, #);#.flatten(#);#.distinct();\
    sets.equivalent(#, #);url(#).getQuery();url(#).getHostname();quantity(#).add(quantity(#));\
    quantity(#).sub(#).asApproximateFloat();quantity(#).compareTo(quantity(#));\
    quantity(#).asInteger();cidr(#).masked().containsIP(#);ip.isCanonical(#);semver(#, true).major();\
    format.datetime().validate(#);format.uuid().validate(#);format.dns1123LabelPrefix().validate(#);\
    #.all(x, x == #);#.map(x, #, [x]);#.sortBy(x, x);#.transformMapEntry(k, v, {v: #});\
    optional.ofNonZeroValue(#).optMap(x, #).orValue(#)";

/// Texts are a few of these in a row, so that they nearly parse as something.
const FRAGMENTS: &str = "a é 😀 0 1 9 - + . : / % * ? ( ) [ ] { } | ^ $ \\ \\b \\B \\Q \\p \\x , # @ & = \
    (?i) {2} [: e E Ki Ei n h ns %s %.9f %e %x 0x p 2147483647 9223372036854775807 \
    99999999999999999999999999999999999999 http:// 10.0.0.1 :: 1.2.3 9999-12-31T23:59:59 Z +01:00";

fn pick<'t>(random: &mut Rng, choices: &'t str, separator: char) -> &'t str {
    random.choice(Vec::from_iter(choices.split(separator))).unwrap()
}

fn text(random: &mut Rng) -> String {
    (0..random.usize(..6)).map(|_| pick(random, FRAGMENTS, ' ')).collect()
}

fn value(random: &mut Rng, depth: usize) -> Value {
    match random.usize(..if depth == 0 { 9 } else { 11 }) {
        0 => random.choice([json!(null), json!(true), json!(false)]).unwrap(),
        1 | 2 => json!(random.choice([0, 1, 2, -1, i64::MAX, i64::MIN])),
        3 => json!(random.choice([0.0, -1.5, 1e19, f64::MAX, 5e-324])),
        4..9 => json!(text(random)),
        9 => (0..random.usize(..4)).map(|_| value(random, depth - 1)).collect(),
        _ => (0..random.usize(..4)).map(|_| (text(random), value(random, depth - 1))).collect(),
    }
}

fn fill(form: &str, mut operand: impl FnMut() -> String) -> String {
    form.split('#').map(str::to_owned).reduce(|done, next| done + &operand() + &next).unwrap()
}

fn expression(random: &mut Rng, depth: usize) -> String {
    match (depth, random.u8(..4)) {
        (0, 0) => format!("({})", value(random, 1)),
        (0, _) | (_, 0) => format!("object[{}]", random.usize(..4)),
        _ => format!("({})", fill(pick(random, FORMS, ';'), || expression(random, depth - 1))),
    }
}

/// Whether it gave a value.
fn evaluate(scope: &Scope, program: &Program, random: &mut Rng) -> bool {
    let object = document(&(0..4).map(|_| value(random, 2)).collect());
    let arena = Arena::default();
    let inputs = with_object(&object);
    let outcome = Evaluation::new(&arena, scope, &inputs, 100_000, &|| false).eval(program);
    outcome.map(|value| (crate::support::to_json(value), value.as_millis())).is_ok()
}

#[test]
fn every_function_takes_any_arguments() {
    let scope = scope();
    let mut random = Rng::with_seed(1);
    for form in FORMS.split(';') {
        let mut operands = (0..).map(|at| format!("object[{at}]"));
        let program = scope.compile(&fill(form, || operands.next().unwrap()), Expect::Any).unwrap();
        for _ in 0..400 {
            evaluate(&scope, &program, &mut random);
        }
    }
}

#[test]
fn any_expression_is_refused_or_evaluated() {
    let scope = scope();
    let mut random = Rng::with_seed(2);
    let mut values = 0;
    for _ in 0..600 {
        let mut source = expression(&mut random, 3);
        if random.u8(..4) == 0 {
            let at = source.floor_char_boundary(random.usize(..source.len()));
            source.insert_str(at, &text(&mut random));
        }
        match scope.compile(&source, Expect::Any) {
            Ok(program) => {
                values += (0..5).filter(|_| evaluate(&scope, &program, &mut random)).count()
            }
            // This is how a panic on the compiler's thread shows.
            Err(error) => assert!(!error.to_string().contains("the parser failed"), "{source}"),
        }
    }
    assert!(values > 500, "only {values} evaluations gave a value");
}

#[test]
fn any_bytes_are_refused_or_read_as_serde_json_reads_them() {
    let mut random = Rng::with_seed(3);
    for _ in 0..3000 {
        let original = json!([value(&mut random, 4), {"k": value(&mut random, 4)}]);
        let mut bytes = serde_json::to_vec(&original).unwrap();
        assert_eq!(Document::parse(&bytes).unwrap().root().to_value(), original);

        let at = random.usize(..bytes.len());
        bytes[at] = random.choice(*b"\"\\,:[]{} a\xff\n").unwrap();
        let expected = serde_json::from_slice::<Value>(&bytes).is_ok();
        assert_eq!(Document::parse(&bytes).is_ok(), expected, "{}", bytes.escape_ascii());
    }
}
