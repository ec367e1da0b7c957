//! Both file formats, in the variations that real exports have.

use lsm_notebook::{Kind, Language, Notebook, parse};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

const STARS: &str = "********************";

#[derive(Clone, Debug)]
struct Written {
    kind: Kind,
    source: String,
    frozen: bool,
}

fn cells() -> impl Strategy<Value = Vec<Written>> {
    // Lines that look like the format's own, among ordinary ones.
    let line = prop_oneof![
        "[a-zé東 (){}=\"'\\\\]{0,12}",
        Just("# CELL 1: setup".to_owned()),
        Just("# MAGIC %md pasted".to_owned()),
        Just("%run Other".to_owned()),
    ];
    let kind = prop_oneof![Just(Kind::Code), Just(Kind::Parameters), Just(Kind::Markdown)];
    let cell = (kind, any::<bool>(), prop::collection::vec(line, 0..5), any::<bool>());
    let cell = cell.prop_map(|(kind, is_sql, lines, frozen)| {
        let first = if is_sql && kind == Kind::Code { "%%sql" } else { "first" };
        let source = [&[first.to_owned()][..], &lines, &["last".to_owned()]].concat().join("\n");
        Written { kind, source, frozen: frozen && kind != Kind::Markdown }
    });
    prop::collection::vec(cell, 1..6)
}

fn as_source(cells: &[Written]) -> String {
    let mut text = "# Fabric notebook source\n".to_owned();
    for cell in cells {
        let (marker, prefix) = match cell.kind {
            Kind::Markdown => ("MARKDOWN", "# "),
            Kind::Parameters => ("PARAMETERS CELL", ""),
            Kind::Code => ("CELL", if cell.source.starts_with("%%") { "# MAGIC " } else { "" }),
        };
        let body: Vec<_> = cell.source.lines().map(|line| format!("{prefix}{line}")).collect();
        text += &format!("\n# {marker} {STARS}\n\n{}\n", body.join("\n"));
        if cell.kind != Kind::Markdown {
            text += &format!("\n# METADATA {STARS}\n\n# META {{\n# META   \"frozen\": {}\n# META }}\n", cell.frozen);
        }
    }
    text
}

fn as_ipynb(cells: &[Written]) -> serde_json::Value {
    let cell = |cell: &Written| {
        let tags = if cell.kind == Kind::Parameters { vec!["parameters"] } else { vec![] };
        json!({
            "cell_type": if cell.kind == Kind::Markdown { "markdown" } else { "code" },
            "metadata": {"tags": tags, "run_control": {"frozen": cell.frozen}},
            "source": cell.source.split_inclusive('\n').collect::<Vec<_>>(),
        })
    };
    json!({"nbformat": 4, "cells": cells.iter().map(cell).collect::<Vec<_>>()})
}

/// Apart from spaces on a line that holds nothing else.
fn gist<'a>(cells: impl Iterator<Item = (Kind, &'a String, bool)>) -> Vec<(Kind, Vec<&'a str>, bool)> {
    cells.map(|(kind, source, frozen)| (kind, source.lines().map(str::trim_end).collect(), frozen)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_was_written_is_read_back(written in cells()) {
        let json = as_ipynb(&written);
        for (text, name) in [(as_source(&written), "a.py"), (format!("{json:#}"), "a.ipynb"), (json.to_string(), "a.ipynb")] {
            let read = parse(&text, name).unwrap();
            prop_assert_eq!(
                gist(read.cells.iter().map(|cell| (cell.kind, &cell.source, cell.frozen))),
                gist(written.iter().map(|cell| (cell.kind, &cell.source, cell.frozen)))
            );
            prop_assert!(read.warnings.is_empty());
            let lines: Vec<_> = text.lines().collect();
            for cell in read.cells.iter().filter(|cell| cell.keeps_lines) {
                prop_assert!(lines[cell.line - 1 + cell.source.lines().count() - 1].contains("last"));
            }
        }
    }

    #[test]
    fn windows_changes_nothing(written in cells()) {
        for (text, name) in [(as_source(&written), "a.py"), (format!("{:#}", as_ipynb(&written)), "a.ipynb")] {
            let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            prop_assert_eq!(parse(&saved, &name.to_uppercase()).unwrap(), parse(&text, name).unwrap());
        }
    }

    #[test]
    fn a_damaged_file_never_panics(written in cells(), cut in any::<prop::sample::Index>(), noise in "\\PC{0,8}") {
        for text in [as_source(&written), format!("{:#}", as_ipynb(&written))] {
            let mut characters: Vec<char> = text.chars().collect();
            let at = cut.index(characters.len());
            characters.splice(at..=at, noise.chars());
            let damaged: String = characters.into_iter().collect();
            for name in ["a.py", "a.sql"] {
                prop_assert!(parse(&damaged, name).is_ok());
            }
            if let Err(error) = parse(&damaged, "a.ipynb") {
                prop_assert!(error.to_string().contains("not a valid .ipynb"));
            }
        }
    }

    #[test]
    fn statements_split_only_at_their_own_semicolons(
        statements in prop::collection::vec("SELECT ('[a; ]{0,4}'|`[a;']{1,4}`|\"[a;]{0,3}\\\\\"\"|/\\* ; \\*/ 1|-- ;'\n2)", 0..5),
    ) {
        let text = statements.join(";\n") + "; -- the end";
        let split: Vec<_> = lsm_notebook::sql::split(&text).iter().map(|statement| statement.text).collect();
        prop_assert_eq!(split, statements.iter().map(String::as_str).collect::<Vec<_>>());
    }

    #[test]
    fn the_small_languages_never_panic(text in "(\\PC|[\n'\"`{}\\[\\];\\\\]|/\\*|\\*/|--|from |%run |-b ){0,30}") {
        let _ = lsm_notebook::run_magic::parse(&text);
        let _ = lsm_notebook::run_magic::join_lines(&text);
        let _ = lsm_notebook::plan::plan("a", &read("a.py", "# CELL *\n# CELL *"), Some(&text), true);
        prop_assert!(lsm_notebook::sql::split(&text).iter().all(|statement| text.contains(statement.text)));
        prop_assert!(lsm_notebook::duckdb::replace_paths(&text, |_, path| Ok::<_, ()>(Some(path.to_owned()))).is_ok());
    }
}

fn read(name: &str, text: &str) -> Notebook {
    parse(&text.replace('*', STARS), name).expect("it parses")
}

fn languages(notebook: &Notebook) -> Vec<Language> {
    notebook.cells.iter().map(|cell| cell.language).collect()
}

#[test]
fn a_sql_file_holds_sql_unless_a_magic_or_the_kernel_says_otherwise() {
    let cells = "-- CELL *\nSELECT 1\n-- CELL *\n-- MAGIC %%pyspark\n-- MAGIC\n-- MAGIC x = 1\n-- CELL *\n%run Other";
    let notebook = read("a.sql", cells);
    assert_eq!(languages(&notebook), [Language::SparkSql, Language::Python, Language::Python]);
    assert_eq!(notebook.cells[1].source, "%%pyspark\n\nx = 1");

    let warehouse = "-- METADATA *\n-- META {\"kernel_info\": {\"name\": \"sqldatawarehouse\"}}\n-- CELL *\nSELECT 1";
    assert_eq!(languages(&read("a.sql", warehouse)), [Language::TSql]);
}

#[test]
fn a_merge_conflict_keeps_a_cell_frozen_and_the_lakehouse_known() {
    let notebook = read(
        "a.py",
        "# METADATA *\n# META {\"default_lakehouse_name\": \"Sales\",\n# CELL *\ndrop()\n# METADATA *\n# META {\n\
         <<<<<<< HEAD\n# META \"frozen\": true\n=======\n# META \"frozen\": false\n>>>>>>> other\n# META }",
    );
    assert!(notebook.cells[0].frozen);
    assert_eq!(notebook.lakehouse.unwrap().name.as_deref(), Some("Sales"));
    assert!(notebook.warnings.iter().any(|warning| warning.contains("merge conflict")));
}

#[test]
fn odd_files_still_read() {
    let bare = read("a.py", "print(1)");
    assert_eq!((bare.cells.len(), bare.warnings.len()), (1, 1));

    assert!(parse("\n", "a.py").unwrap_err().to_string().contains("is empty"));
    assert_eq!(languages(&read("a.py", "#\u{a0}CELL\u{a0}*\n#\u{a0}MAGIC\u{a0}%%sql")), [Language::SparkSql]);

    let unnamed = "# METADATA *\n# META {\"dependencies\": {\"lakehouse\": {\"default_lakehouse_name\": \"\"}}}\n\
                   # MARKDOWN *\n# hi\n# ATTACHMENTS *\n# ATTA {}\n# CELL *\n\n# CELL *\nx";
    let notebook = read("a.py", unnamed);
    assert_eq!((notebook.lakehouse, notebook.warnings), (None, vec![]));
    assert_eq!(notebook.cells.iter().map(|cell| cell.source.as_str()).collect::<Vec<_>>(), ["hi", "", "x"]);
}

#[test]
fn a_parameter_that_json_cannot_hold_is_refused_and_not_made_null() {
    for number in ["NaN", "-Infinity", "1e999"] {
        assert!(lsm_notebook::run_magic::parse(&format!("Load {{n: {number}}}")).is_err(), "{number}");
    }
}
