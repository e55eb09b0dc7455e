//! `listObjToMap`, which takes a map's keys from one list of objects and its values from another.

use usher_eval::value::{Val, map};

use crate::{
    library::{Function, function},
    runtime::{Cause, Context, NO_OVERLOAD, ValResult},
};

const SIGNATURE: &[&str] = &["(list<dyn>, list<dyn>, string, string) -> map<dyn, dyn>"];

pub(in crate::library) static FUNCTIONS: &[Function] = &[
    function("listObjToMap", SIGNATURE, lists_to_map),
    function("transform.listObjToMap", SIGNATURE, lists_to_map),
];

fn lists_to_map<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let [Val::List(keyed), Val::List(valued), key_name @ Val::Str(_), value_name @ Val::Str(_)] =
        *args
    else {
        return Err(NO_OVERLOAD);
    };
    if keyed.len() != valued.len() {
        let template = "listObjToMap must take lists of equal length. list1: {}, list2: {}";
        return Err(cx.error(template, &[keyed, valued].map(|list| Val::Int(list.len() as i64))));
    }
    cx.meter.charge(keyed.len())?;
    let mut entries = cx.vec(keyed.len())?;
    for pair in keyed.iter().zip(valued) {
        cx.meter.work(map::lookup_work(&key_name) + map::lookup_work(&value_name))?;
        let (Val::Map(with_key), Val::Map(with_value)) = pair else {
            return Err(&Cause::Text("listObjToMap takes lists of objects"));
        };
        let Some(key @ Val::Str(_)) = map::get(with_key, &key_name) else {
            let template = "listObjToMap: an object of the first list has no string under {q}";
            return Err(cx.error(template, &[key_name]));
        };
        entries.push((*key, map::get(with_value, &value_name).copied().unwrap_or(Val::Null)));
    }
    cx.map(entries).map(Val::Map)
}
