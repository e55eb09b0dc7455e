//! Imports run one way. A crate's `lib.rs` lists its modules in rows, from the bottom up, and a
//! module may import only from the rows before its own.

use std::{collections::BTreeMap, path::Path};

use crate::harness::project;

/// Each top-level module's row.
fn rows(lib: &str) -> BTreeMap<&str, usize> {
    let rows = lib.split("\n\n").enumerate();
    let lines = rows.flat_map(|(row, text)| text.lines().map(move |line| (line, row)));
    let declared =
        |(line, row): (&'_ str, usize)| Some((line.find("mod ")? + 4..line.find(';')?, row));
    lines
        .filter_map(|(line, row)| declared((line, row)).map(|(name, row)| (&line[name], row)))
        .collect()
}

/// The names that follow `prefix` in `source`, also those in braces.
fn imported<'a>(source: &'a str, prefix: &str) -> Vec<&'a str> {
    let word =
        |text: &'a str| text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next();
    let mut names = Vec::new();
    for rest in source.split(prefix).skip(1) {
        names.extend(word(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (..=0, _) => break,
                (1, '{' | ',') => names.extend(word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// The code of a module and of all within it, without comments.
fn code_of(folder: &Path, module: &str) -> String {
    let inner = folder.join(module);
    let files = inner.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let parts = files.map(|file| code_of(&inner, file.file_stem().unwrap().to_str().unwrap()));
    let own = std::fs::read_to_string(inner.with_extension("rs")).unwrap_or_default();
    let lines = own.lines().filter(|line| !line.trim_start().starts_with("//"));
    lines.map(|line| format!("{line}\n")).chain(parts).collect()
}

#[test]
fn a_module_imports_only_from_the_rows_before_its_own() {
    for source in
        ["gateway/src", "workers/src", "workers/eval/src", "workers/cel/src", "workers/rego/src"]
            .map(project)
    {
        let lib = std::fs::read_to_string(source.join("lib.rs")).unwrap();
        let rows = rows(&lib);
        assert!(rows.len() > 4);
        for (module, row) in &rows {
            let code = code_of(&source, module);
            assert!(!code.is_empty(), "{module}");
            for other in imported(&code, "crate::").into_iter().filter(|other| other != module) {
                assert!(rows.get(other).is_some_and(|its| its < row), "{module} imports {other}");
            }
        }
    }
}

#[test]
fn no_evaluator_imports_another() {
    let folder = project("workers/src/evaluators");
    let list = std::fs::read_to_string(folder.join("mod.rs")).unwrap();
    let evaluators = Vec::from_iter(rows(&list).into_keys());
    assert!(evaluators.len() > 4);
    for evaluator in &evaluators {
        let code = code_of(&folder, evaluator);
        for other in ["evaluators::", "super::"].into_iter().flat_map(|it| imported(&code, it)) {
            assert!(
                other == *evaluator || !evaluators.contains(&other),
                "{evaluator} imports {other}"
            );
        }
    }
}
