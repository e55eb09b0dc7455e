//! `walk`, and what can be reached in a graph.

use crate::{
    builtins::table::{Builtin, binary, unary},
    runtime::{ArenaVec, Context, Fault, ValueResult},
    value::{Array, Entry, Halt, MAX_DEPTH, Value, deeper, search},
};

pub(crate) static FUNCTIONS: &[Builtin] = &[
    unary("walk", |cx, root| {
        let mut answers = cx.vec(0)?;
        walk(cx, &mut answers, &[], root, MAX_DEPTH)?;
        Ok(Value::Array(answers.into_bump_slice()))
    }),
    binary("graph.reachable", reachable),
    binary("graph.reachable_paths", reachable_paths),
];

/// Adds `[path, value]` for `value` and for all within it.
fn walk<'a>(
    cx: &mut Context<'a>,
    answers: &mut ArenaVec<'a, Value<'a>>,
    path: &'a [Value<'a>],
    value: Value<'a>,
    depth: usize,
) -> Result<(), Halt> {
    let answer = cx.array([Value::Array(path), value])?;
    cx.push(answers, answer)?;
    for (key, child) in value.children(&mut cx.meter)?.into_iter().flatten() {
        let path = cx.collect(path.iter().copied().chain([key]))?.into_bump_slice();
        walk(cx, answers, path, child, deeper(depth)?)?;
    }
    Ok(())
}

/// A graph's vertices in order, each with its neighbours.
struct Graph<'a>(&'a [Entry<'a>]);

impl<'a> Graph<'a> {
    fn of(cx: &mut Context<'a>, graph: Value<'a>) -> Result<Self, Fault> {
        let entries = graph.object_operand(1)?.sorted(&mut cx.meter)?;
        Ok(Graph(cx.collect(entries)?.into_bump_slice()))
    }

    /// A vertex's index and its neighbours, if the graph has it.
    fn find(&self, cx: &mut Context, vertex: Value) -> Result<Option<(usize, Array<'a>)>, Halt> {
        cx.meter.work(2)?;
        let at = search(&mut cx.meter, self.0, |entry| entry.0, vertex)?.ok();
        let neighbours = at.and_then(|at| self.0.get(at)?.1.as_sequence());
        Ok(at.map(|at| (at, neighbours.unwrap_or(Array::Built(&[])))))
    }
}

fn reachable<'a>(cx: &mut Context<'a>, graph: Value<'a>, roots: Value<'a>) -> ValueResult<'a> {
    let graph = Graph::of(cx, graph)?;
    let mut pending = cx.collect([roots.sequence_operand(2)?])?;
    let mut reached = cx.collect(graph.0.iter().map(|_| false))?;
    while let Some(vertices) = pending.pop() {
        for vertex in vertices.iter() {
            if let Some((at, neighbours)) = graph.find(cx, vertex)?
                && let Some(is_reached @ false) = reached.get_mut(at)
            {
                *is_reached = true;
                cx.push(&mut pending, neighbours)?;
            }
        }
    }
    let vertices = graph.0.iter().zip(reached).filter(|(_, is_reached)| *is_reached);
    Ok(Value::Set(cx.collect(vertices.map(|(entry, _)| entry.0))?.into_bump_slice()))
}

/// Each path from a root that ends at a vertex without neighbours, or before one that it has
/// visited or that the graph lacks.
fn reachable_paths<'a>(
    cx: &mut Context<'a>,
    graph: Value<'a>,
    roots: Value<'a>,
) -> ValueResult<'a> {
    let graph = Graph::of(cx, graph)?;
    let mut paths = cx.vec(0)?;
    let mut path: ArenaVec<(usize, Value)> = cx.vec(0)?;
    // For the roots and for each vertex of `path`, the vertices that are still to be tried.
    let mut untried = cx.collect([roots.sequence_operand(2)?.iter()])?;
    while let Some(vertices) = untried.last_mut() {
        let Some(vertex) = vertices.next() else {
            untried.pop();
            path.pop();
            continue;
        };
        cx.meter.work(path.len() / 4)?;
        // OPA follows a root's edge to itself.
        let is_new = |at: usize| path.len() < 2 || path.iter().all(|step| step.0 != at);
        let next = graph.find(cx, vertex)?.filter(|(at, _)| is_new(*at));
        if let Some((at, neighbours)) = next {
            cx.push(&mut path, (at, vertex))?;
            cx.push(&mut untried, neighbours.iter())?;
        }
        if next.map_or(!path.is_empty(), |(_, neighbours)| neighbours.is_empty()) {
            let whole = cx.array(path.iter().map(|step| step.1))?;
            cx.push(&mut paths, whole)?;
        }
    }
    Ok(cx.set(paths)?)
}
