//! Variables that several scopes have alike.

use serde_json::json;
use usher_cel::{
    Arena, CommonValues, CommonVariables, EvalError, Evaluation, Expect, Inputs, KnownValues, Scope,
};

use crate::support::{BUDGET, document, scope, to_json, with_object};

fn with_variables(sources: &[&str]) -> Scope {
    let mut scope = scope();
    for (index, source) in sources.iter().enumerate() {
        scope.add_variable(&format!("v{index}"), source).unwrap();
    }
    scope
}

/// The result of `source`, its cost, and the memory that its own evaluation has taken.
fn measure(
    scope: &Scope,
    source: &str,
    inputs: &Inputs,
    budget: u64,
    known: Option<&dyn KnownValues>,
) -> (Result<(serde_json::Value, u64), EvalError>, usize) {
    let (arena, program) = (Arena::default(), scope.compile(source, Expect::Any).unwrap());
    let mut evaluation = Evaluation::new(&arena, scope, inputs, budget, &|| false);
    known.inspect(|known| evaluation.use_known_values(*known));
    let result = evaluation.eval(&program).map(|value| to_json(value).unwrap());
    (result.map(|value| (value, evaluation.cost())), arena.allocated_bytes())
}

#[test]
fn a_common_variable_is_not_evaluated_again() {
    let scopes = [(); 2].map(|()| with_variables(&["object.items + object.items"]));
    let object = document(&json!({"items": vec![1; 1000]}));
    let (variables, arena, inputs) =
        (CommonVariables::of(&scopes), Arena::default(), with_object(&object));
    let values = CommonValues::new(&variables, &arena, &inputs);
    let held = scopes.each_ref().map(|scope| {
        let (result, bytes) = measure(scope, "size(variables.v0)", &inputs, BUDGET, Some(&values));
        assert_eq!(result.unwrap().0, 2000);
        assert!(bytes < 2000, "{bytes}");
        arena.allocated_bytes()
    });
    assert!(held[0] > 2000 && held[1] == held[0], "{held:?}");
}

#[test]
fn sharing_changes_no_result_and_no_cost() {
    let object = document(&json!({"a": 1, "items": vec![1; 200]}));
    let other = document(&json!({"a": 2, "items": [], "metadata": {"name": "other"}}));
    let common = with_object(&object);
    let all_inputs = [
        common,
        with_object(&other),
        Inputs { old_object: other.root(), ..common },
        Inputs { request: other.root(), ..common },
        Inputs { namespace_object: other.root(), ..common },
    ];
    for sources in [
        &["object.a"][..],
        &["object.missing"],
        &["object.missing == 1 || object.a == 1"],
        &["[oldObject, object.a]"],
        &["dyn(request).?a.orValue(0)"],
        &["namespaceObject != null"],
        &["object.items.map(it, it + 1)"],
        &["object.items.map(a, object.items.map(b, a + b).size())"],
        &["object.a", "variables.v0 == 2 || true"],
        &["object.a", "variables.v0 + 1"],
    ] {
        // A policy with two bindings has its scope twice.
        let scope = with_variables(sources);
        let (variables, arena) = (CommonVariables::of([&scope, &scope]), Arena::default());
        let values = CommonValues::new(&variables, &arena, &common);
        let source = format!("[variables.v{0}, variables.v{0}]", sources.len() - 1);
        for inputs in &all_inputs {
            for budget in [BUDGET, 1000, 12, 1] {
                assert_eq!(
                    measure(&scope, &source, inputs, budget, Some(&values)).0,
                    measure(&scope, &source, inputs, budget, None).0,
                    "{sources:?} within {budget}"
                );
            }
        }
    }
}
