//! What an expression uses, as far as its syntax shows.

use cel::common::ast::{EntryExpr, Expr, IdedExpr, LiteralValue, operators};

use super::{CompileError, parse};
use crate::runtime::InputName;

/// The paths under which `source` reads `input`. The expression gives the same result on a copy of
/// the input that has nothing else. An empty path stands for the whole input.
pub fn fields_read(source: &str, input: InputName) -> Result<Vec<Vec<String>>, CompileError> {
    parse::on_deep_stack(|| {
        let mut paths = Vec::new();
        collect(&parse::parse(source)?.root, input, &mut paths);
        Ok(paths)
    })
}

/// The identifiers in `source`, and its calls of functions, each as `name()`.
pub fn names_used(source: &str) -> Result<Vec<String>, CompileError> {
    parse::on_deep_stack(|| {
        let syntax = parse::parse(source)?;
        let mut names = Vec::new();
        let mut unvisited = vec![&syntax.root];
        while let Some(expr) = unvisited.pop() {
            match &expr.expr {
                Expr::Ident(name) => names.push(name.to_string()),
                Expr::Call(call) if call.target.is_none() => {
                    names.push(format!("{}()", call.func_name))
                }
                _ => {}
            }
            unvisited.extend(parts_of(expr));
        }
        Ok(names)
    })
}

fn collect(expr: &IdedExpr, input: InputName, paths: &mut Vec<Vec<String>>) {
    match path_of(expr, input) {
        Some(path) => paths.push(path),
        None => parts_of(expr).into_iter().for_each(|part| collect(part, input, paths)),
    }
}

/// The path that an expression selects from the input, if it does nothing else.
fn path_of(expr: &IdedExpr, input: InputName) -> Option<Vec<String>> {
    let (container, field) = match &expr.expr {
        Expr::Ident(name) => return (name.trim_start_matches('.') == input.name()).then(Vec::new),
        Expr::Select(select) => (&*select.operand, select.field.to_string()),
        Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
            (
                operators::OPT_SELECT | operators::INDEX | operators::OPT_INDEX,
                [container, IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }],
            ) => (container, key.to_string()),
            _ => return None,
        },
        _ => return None,
    };
    let mut path = path_of(container, input)?;
    path.push(field);
    Some(path)
}

fn parts_of(expr: &IdedExpr) -> Vec<&IdedExpr> {
    let entries = match &expr.expr {
        Expr::Select(select) => return vec![&select.operand],
        Expr::Call(call) => return call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::List(list) => return list.elements.iter().collect(),
        Expr::Map(map) => &map.entries,
        Expr::Struct(object) => &object.entries,
        _ => return Vec::new(),
    };
    let parts = entries.iter().flat_map(|entry| match &entry.expr {
        EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
        EntryExpr::StructField(field) => vec![&field.value],
    });
    parts.collect()
}
