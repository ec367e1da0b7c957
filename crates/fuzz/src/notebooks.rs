//! Notebooks and the small languages in them. Every reader gets every input, and most refuse it at once.

use std::collections::HashSet;
use std::convert::Infallible;

use lsm_notebook::plan::{Step, plan};
use lsm_notebook::variables::{self, Part};
use lsm_notebook::{Error, Notebook, configure, dag, duckdb, parse, run_magic, spark_error, sql};
use serde_json::{Map, Value, json};

pub fn check(text: &str) {
    notebook(text);
    statements(text);
    duckdb_paths(text);
    magics(text);
    graph(text);
    library(text);
    selection(text);
    spark_error::missing_table(&spark_error::cause(text));
}

fn notebook(text: &str) {
    let clean = text.trim_start_matches('\u{feff}').replace('\r', "");
    let clean = clean.trim_start_matches('\u{feff}');
    let saved_on_windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let lines: Vec<&str> = clean.lines().collect();
    for name in ["n.py", "n.sql", "n.ipynb"] {
        drop(parse(text, name));
        let read = parse(clean, name).ok();
        read.iter().for_each(|notebook| drop(plan(name, notebook, None, true)));
        assert_eq!(read, parse(&saved_on_windows, name).ok(), "CRLF and a BOM change nothing");
        for cell in read.iter().flat_map(|notebook| &notebook.cells).filter(|_| name != "n.ipynb") {
            for (line, at) in cell.source.lines().zip(cell.line - 1..) {
                assert!(lines[at].ends_with(line), "a cell's line is where it says");
            }
        }
    }

    // Jupyter stores a source whole or line by line.
    let cell = |source: Value| json!({"cells": [{"cell_type": "code", "source": source}]}).to_string();
    let source = |notebook: Notebook| notebook.cells[0].source.clone();
    let whole = source(parse(&cell(clean.into()), "n.ipynb").unwrap());
    assert_eq!(whole, source(parse(&cell(clean.split_inclusive('\n').collect()), "n.ipynb").unwrap()));
    assert_eq!(whole.trim(), clean.trim(), "no code is lost");
}

fn selection(text: &str) {
    let twenty = parse(&"# CELL ********************\n".repeat(20), "n.py").unwrap();
    let Ok(planned) = plan("n", &twenty, Some(text), false) else { return };
    let rises = |a: &Step, b: &Step| matches!((a, b), (Step::Cell(a), Step::Cell(b)) if a < b);
    assert!(!planned.steps.is_empty() && planned.steps.is_sorted_by(rises));
}

fn statements(text: &str) {
    let mut end = 0;
    for statement in sql::split(text) {
        let start = statement.text.as_ptr() as usize - text.as_ptr() as usize;
        assert_eq!(statement.line_offset, text[..start].matches('\n').count());
        assert!(sql::split(&text[end..start]).is_empty(), "only comments and semicolons are dropped");
        let again: Vec<_> = sql::split(statement.text).iter().map(|part| part.text).collect();
        assert_eq!(again, [statement.text], "a statement is one statement");
        end = start + statement.text.len();
    }
    assert!(sql::split(&text[end..]).is_empty(), "only comments and semicolons are dropped");
}

fn duckdb_paths(text: &str) {
    let replace = |sql: &str| {
        let mut offered = Vec::new();
        let Ok(rewritten) = duckdb::replace_paths::<Infallible>(sql, |_, path| {
            offered.push(path.to_owned());
            Ok(Some(text.to_owned()))
        });
        (rewritten, offered)
    };
    replace(text);
    assert_eq!(replace(&replace("from read_csv('a'); select 'b'").0).1, [text], "a path stays text");
}

fn magics(text: &str) {
    if let Ok(run) = run_magic::parse(text) {
        assert!(!run.target.is_empty());
        let strict = format!("Name {}", Value::from(run.parameters.clone()));
        assert_eq!(run_magic::parse(&strict).unwrap().parameters, run.parameters, "relaxed JSON includes JSON");
    }
    if let Some(call) = run_magic::join_lines(text) {
        let (before, literal) = call.split_at(call.trim_end().rfind('\n').map_or(0, |at| at + 1));
        let literal = literal.strip_prefix("get_ipython().run_line_magic('run', ").unwrap();
        let arguments: String = serde_json::from_str(literal.strip_suffix(")\n").unwrap()).unwrap();
        assert!(text.starts_with(before) && text.trim_end().ends_with(&arguments), "arguments stay text");
    }
    drop(configure::parse::<Error>(text, &Map::new(), &mut |name| Ok(variables::split_reference(name)?.1.into())));
}

fn graph(text: &str) {
    drop(dag::fill_exit_values(text, &[("a".to_owned(), text.to_owned())].into()));
    let Some(graph) = serde_json::from_str(text).ok().and_then(|value| dag::parse(value).ok()) else { return };
    assert!(graph.concurrency > 0);
    let mut done = HashSet::new();
    while done.len() < graph.activities.len() {
        let is_ready =
            |next: &&dag::Activity| !done.contains(&next.name) && next.dependencies.iter().all(|n| done.contains(n));
        let next = graph.activities.iter().find(is_ready).expect("an accepted graph can run to its end");
        done.insert(&next.name);
    }
}

/// The defaults, then a value set after a form feed.
fn library(text: &str) {
    let paths = ["variables.json", "valueSets/a.json"];
    let parts =
        paths.iter().zip(text.split('\x0c')).map(|(path, text)| Part { path: (*path).into(), text: text.into() });
    let parts: Vec<_> = parts.collect();
    if let (Ok(defaults), Ok(overridden)) = (variables::resolve(&parts, None), variables::resolve(&parts, Some("a"))) {
        assert!(defaults.keys().eq(overridden.keys()), "a value set changes only values");
    }
}
