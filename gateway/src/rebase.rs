//! Carries edits over from a view of an object to the object itself. A handler's view lacks what its
//! type does not know, and the API server's has defaults that a manifest lacks.

use std::cmp::Reverse;

use serde_json::Value;
use usher_workers::kubernetes::field::without_nulls;

/// What becomes of the items that only the view has, at the end of a list that is edited.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extra {
    Keep,
    /// They are left out unless they are edited, since they would be added again.
    Drop,
}

/// Makes an edit in the whole object. `before` and `after` are the view of `whole`, around the edit.
pub(crate) fn rebase(whole: Value, before: &Value, after: Value, extra: Extra) -> Value {
    match (whole, before, after) {
        (whole, before, after) if *before == after => whole,
        (whole @ (Value::Object(_) | Value::Null), Value::Object(before), Value::Object(after)) => {
            let mut whole =
                if let Value::Object(fields) = whole { fields } else { Default::default() };
            whole.retain(|key, _| after.contains_key(key) || !before.contains_key(key));
            for (key, after) in
                after.into_iter().filter(|(key, after)| before.get(key) != Some(after))
            {
                let merged = rebase(
                    whole.remove(&key).unwrap_or_default(),
                    before.get(&key).unwrap_or(&Value::Null),
                    after,
                    extra,
                );
                whole.extend((!merged.is_null()).then_some((key, merged)));
            }
            Value::Object(whole)
        }
        (whole, Value::Array(before), Value::Array(after))
            if extra == Extra::Drop
                || whole.as_array().is_some_and(|it| it.len() == before.len()) =>
        {
            let origins = origins(before, &after);
            let item = |(after, origin): (Value, Option<usize>)| match origin
                .map(|at| (whole.get(at), &before[at]))
            {
                Some((Some(whole), before)) => Some(rebase(whole.clone(), before, after, extra)),
                Some((None, before)) if *before == after => None,
                _ => Some(without_nulls(&after)),
            };
            after.into_iter().zip(origins).filter_map(item).collect()
        }
        (_, _, after) => without_nulls(&after),
    }
}

/// Which old item each new one was: an equal one, else one of its name, else the one in its place.
/// Where items have no names and may have moved, the one that is most like it comes first.
fn origins(before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
    let mut origins = vec![None; after.len()];
    let mut taken = vec![false; before.len()];
    let mut pair = |origin_of: &dyn Fn(usize, &[bool]) -> Option<usize>| {
        for (new, origin) in origins.iter_mut().enumerate().filter(|(_, origin)| origin.is_none()) {
            *origin = origin_of(new, &taken);
            origin.iter().for_each(|old| taken[*old] = true);
        }
    };
    let name = |old: usize| before[old].get("name");
    pair(&|new, taken| free_from(new, taken).find(|old| before[*old] == after[new]));
    pair(&|new, taken| {
        free_from(new, taken)
            .find(|old| name(*old).is_some() && name(*old) == after[new].get("name"))
    });
    pair(&|new, taken| (before.len() == after.len() && !taken[new]).then_some(new));
    pair(&|new, taken| {
        let nameless = free_from(new, taken).filter(|old| name(*old).is_none());
        let alike = nameless.filter_map(|old| Some((old, fields_kept(&before[old], &after[new])?)));
        alike.min_by_key(|(_, kept)| Reverse(*kept)).map(|(old, _)| old)
    });
    pair(&|new, taken| (taken.get(new) == Some(&false) && name(new).is_none()).then_some(new));
    origins
}

fn free_from(place: usize, taken: &[bool]) -> impl Iterator<Item = usize> {
    (place..taken.len()).chain(0..place.min(taken.len())).filter(|old| !taken[*old])
}

/// How many of an item's fields are unchanged. `None` unless it is at least half of them.
fn fields_kept(old: &Value, new: &Value) -> Option<usize> {
    let fields = old.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let kept = fields.clone().filter(|(key, value)| new.get(key) == Some(value)).count();
    (kept > 0 && 2 * kept >= fields.count()).then_some(kept)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_fields_stay_with_their_items() {
        let whole = json!({"kind": "W", "gone": 1, "items": [{"name": "a", "n": 1, "x": "a"}, {"name": "b", "n": 1, "x": "b"}, {"name": "c", "x": "c"}]});
        let before = json!({"gone": 1, "absent": 0, "items": [{"name": "a", "n": 1}, {"name": "b", "n": 1}, {"name": "c", "n": 0}]});
        let after = json!({"gone": null, "absent": 0, "items": [{"name": "new", "n": null}, {"name": "c", "n": 0}, {"name": "a", "n": 2}]});
        let expected = json!({"kind": "W", "items": [{"name": "new"}, {"name": "c", "x": "c"}, {"name": "a", "n": 2, "x": "a"}]});
        assert_eq!(rebase(whole, &before, after, Extra::Keep), expected);
    }

    #[test]
    fn a_nameless_item_keeps_its_fields_when_the_list_changes_length() {
        let whole = json!([{"host": "A", "x": 1}]);
        let before = json!([{"host": "A"}]);
        let grown = rebase(whole, &before, json!([{"host": "a"}, {"host": "b"}]), Extra::Keep);
        assert_eq!(grown, json!([{"host": "a", "x": 1}, {"host": "b"}]));

        let whole = json!([{"id": 1, "n": 0, "x": 1}, {"id": 2, "n": 0, "x": 2}]);
        let before = json!([{"id": 1, "n": 0}, {"id": 2, "n": 0}]);
        let shrunk = rebase(whole, &before, json!([{"id": 2, "n": 5}]), Extra::Keep);
        assert_eq!(shrunk, json!([{"id": 2, "n": 5, "x": 2}]));

        let whole = json!([{"id": 1, "n": 0, "x": 1}, {"id": 2, "n": 0, "x": 2}]);
        let shrunk = rebase(whole, &before, json!([{"id": 2, "n": 0, "more": 1}]), Extra::Keep);
        assert_eq!(shrunk, json!([{"id": 2, "n": 0, "more": 1, "x": 2}]));
    }
}
