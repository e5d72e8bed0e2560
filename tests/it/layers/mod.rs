//! Imports run downward: through the layers that docs/architecture.md lists, and never round a circle of files.

mod imports;

use std::collections::{BTreeMap, BTreeSet};

use imports::{Graph, ModulePath, Sources};

/// The row of each top-level module in the first table of docs/architecture.md, counted from the top.
fn documented_rows() -> BTreeMap<String, usize> {
    let page = include_str!("../../../docs/architecture.md");
    let from_table = page.lines().skip_while(|line| !line.starts_with("| `"));
    let table = from_table.take_while(|line| line.starts_with("| `"));

    let mut rows = BTreeMap::new();
    for (row, line) in table.enumerate() {
        let modules = line.split('|').nth(1).unwrap();
        for module in modules.split(',') {
            rows.insert(module.trim().trim_matches('`').to_owned(), row);
        }
    }
    rows
}

/// Each import of a module that is not in a lower row than the importer.
fn upward_imports(graph: &Graph, rows: &BTreeMap<String, usize>) -> Vec<String> {
    let mut faults = Vec::new();
    for (importer, imported) in graph {
        for target in imported.iter().filter(|target| target[0] != importer[0]) {
            if rows[&target[0]] <= rows[&importer[0]] {
                faults.push(format!("{} imports {}", importer.join("::"), target.join("::")));
            }
        }
    }
    faults
}

/// The files that can reach themselves through imports. What a file takes from its own parents does not count.
fn files_in_circles(graph: &Graph) -> Vec<String> {
    let in_circles = graph.keys().filter(|file| reachable_from(graph, file).contains(file));
    in_circles.map(|file| file.join("::")).collect()
}

fn reachable_from<'a>(graph: &'a Graph, start: &'a ModulePath) -> BTreeSet<&'a ModulePath> {
    let mut reached = BTreeSet::new();
    let mut queue = vec![start];
    while let Some(file) = queue.pop() {
        for next in graph[file].iter().filter(|next| !file.starts_with(next)) {
            let is_new = reached.insert(next);
            if is_new {
                queue.push(next);
            }
        }
    }
    reached
}

#[test]
fn the_manual_lists_every_module() {
    let graph = Sources::of_this_crate().graph();

    let modules: BTreeSet<_> = graph.keys().map(|file| file[0].clone()).collect();
    assert_eq!(modules, documented_rows().into_keys().collect());
}

#[test]
fn a_module_imports_only_from_lower_layers() {
    let graph = Sources::of_this_crate().graph();

    assert_eq!(upward_imports(&graph, &documented_rows()), [""; 0]);
}

#[test]
fn no_files_import_each_other() {
    let graph = Sources::of_this_crate().graph();

    assert_eq!(files_in_circles(&graph), [""; 0]);
}

#[test]
fn the_check_finds_an_upward_import_however_it_is_written() {
    let rows = BTreeMap::from([("high".to_owned(), 0), ("low".to_owned(), 1)]);
    for source in [
        "use crate::{high::{self, Thing}};",
        "use super::high::*;",
        "fn make() -> crate::high::Thing {}",
        r#"fn show() { println!("{}", crate::high::NAME); }"#,
    ] {
        let graph = Sources::of(&[("high", ""), ("low", source)]).graph();

        assert_eq!(upward_imports(&graph, &rows), ["low imports high"], "{source}");
    }
}

#[test]
fn the_check_finds_a_circle_through_a_re_export() {
    let sources = Sources::of(&[
        ("state", "pub use table::Table;"),
        ("state/record", "use super::Table;"),
        ("state/table", "use super::record::Record;"),
    ]);

    assert_eq!(files_in_circles(&sources.graph()), ["state::record", "state::table"]);
}
