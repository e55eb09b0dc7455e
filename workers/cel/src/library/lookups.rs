//! The methods of `lookups.<name>`. Each is given the lookup's position in place of a receiver.

use usher_eval::{json::Json, value::Val};

use crate::runtime::{Cluster, Context, Fault, NO_OVERLOAD, Selection, ValResult};

/// The cost of reading one object, beside that of its size.
const OBJECT_COST: usize = 10;
const BYTES_PER_COST: usize = 64;
/// The memory that an object takes once it is parsed, for each byte of its JSON.
const MEMORY_PER_BYTE: usize = 5;

pub(crate) fn list<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let found = match *args {
        [lookup] => find(cx, lookup, Selection::All)?,
        [lookup, Val::Str(namespace)] => find(cx, lookup, Selection::Namespace(namespace))?,
        _ => return Err(NO_OVERLOAD),
    };
    cx.list(found.into_iter().map(|object| *object.0))
}

pub(crate) fn by_key<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let found = match *args {
        [lookup, Val::Str(key)] => find(cx, lookup, Selection::Key(key))?,
        [lookup, Val::Int(key)] => find(cx, lookup, Selection::Key(&key.to_string()))?,
        _ => return Err(NO_OVERLOAD),
    };
    cx.list(found.into_iter().map(|object| *object.0))
}

pub(crate) fn get<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let (lookup, namespace, name) = match *args {
        [lookup, Val::Str(name)] => (lookup, None, name),
        [lookup, Val::Str(namespace), Val::Str(name)] => (lookup, Some(namespace), name),
        _ => return Err(NO_OVERLOAD),
    };
    let found = find(cx, lookup, Selection::Name { namespace, name })?;
    Ok(Val::Optional(found.first().map(|object| object.0)))
}

fn find<'a>(
    cx: &mut Context<'a>,
    lookup: Val<'a>,
    selection: Selection<'_>,
) -> Result<Vec<Json<'a>>, Fault<'a>> {
    let Val::Int(lookup) = lookup else { return Err(NO_OVERLOAD) };
    cx.meter.traverse(match selection {
        Selection::All => 0,
        Selection::Namespace(text) | Selection::Key(text) => text.len(),
        Selection::Name { namespace, name } => namespace.map_or(0, str::len) + name.len(),
    })?;
    ask(cx, |cluster, charge| cluster.find(lookup as usize, selection, charge))
}

/// Puts a question to the cluster, and charges for each object whose size the cluster reports. An
/// object costs the same whether or not it has been parsed before, so that all replicas agree.
pub(super) fn ask<'a, T>(
    cx: &mut Context<'a>,
    question: impl FnOnce(&'a dyn Cluster, &mut dyn FnMut(usize) -> bool) -> Option<T>,
) -> Result<T, Fault<'a>> {
    cx.meter.charge(OBJECT_COST)?;
    let meter = &mut cx.meter;
    let mut charged = Ok(());
    let answer = cx.inputs.cluster.and_then(|cluster| {
        question(cluster, &mut |bytes| {
            charged = (meter.charge(OBJECT_COST + bytes / BYTES_PER_COST))
                .and_then(|()| meter.allocate(bytes * MEMORY_PER_BYTE));
            charged.is_ok()
        })
    });
    charged?;
    answer.ok_or_else(|| cx.meter.interrupt().into())
}
