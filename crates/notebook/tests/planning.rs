//! What a run does with a notebook: its order, its refusals and its environment.

use std::fs;

use lsm_notebook::plan::Step::{Cell, SetParameters};
use lsm_notebook::plan::{Plan, plan};
use lsm_notebook::{Result, environment, parse};

fn planned(text: &str, cells: Option<&str>) -> Result<Plan> {
    plan("Load", &parse(&text.replace('*', "********************"), "a.py")?, cells, true)
}

fn refusal(text: &str) -> String {
    planned(text, None).expect_err("it is refused").to_string()
}

#[test]
fn parameters_are_set_after_their_cell_or_first() {
    let text = "# CELL *\na\n# MARKDOWN *\n# PARAMETERS CELL *\nn = 1\n# CELL *\nb";
    assert_eq!(planned(text, None).unwrap().steps, [Cell(0), Cell(2), SetParameters, Cell(3)]);
    assert_eq!(planned("# CELL *\na", None).unwrap().steps, [SetParameters, Cell(0)]);
    let without = planned(text, Some("3, 0-1")).unwrap();
    assert_eq!((without.steps, without.warnings.len()), (vec![Cell(0), Cell(3)], 1));
}

#[test]
fn a_magic_that_lost_a_prefix_is_refused_unless_the_cell_is_meant_as_python() {
    let comments = "# CELL *\n# MAGIC %%sql\n# a remark\n# MAGIC DELETE FROM t\n";
    let code = "# CELL *\n# MAGIC %%sql\n# MAGIC SELECT 1\nprint(1)\n";
    let in_language = |cell: &str, name| format!("{cell}# METADATA *\n# META {{\"language\": \"{name}\"}}\n");
    let configure = in_language("# CELL *\n# MAGIC %%configure\n# {}\n", "python");

    for text in [comments, &in_language(comments, "sparksql"), &in_language(code, "sparksql"), &configure] {
        assert!(refusal(text).contains("does not start with `# MAGIC`"), "{text}");
    }
    for text in [code, &in_language(code, "python"), &in_language(comments, "python")] {
        assert_eq!(planned(text, None).unwrap().warnings.len(), 1, "{text}");
    }
    assert!(planned(&format!("{comments}# METADATA *\n# META {{\"frozen\": true}}"), None).is_ok());
    assert!(planned(&format!("{comments}# CELL *\nx"), Some("1")).is_ok());
}

#[test]
fn code_added_without_a_marker_is_refused_and_other_stray_text_is_not() {
    let added = "# CELL *\na\n# METADATA *\n# META {}\n\n# save it\nsave()";
    assert!(refusal(added).starts_with("Load did not run: line 7 is outside every code cell"));
    assert!(planned(added, Some("0")).is_ok());

    let conflict = "# CELL *\n# METADATA *\n<<<<<<< HEAD\n# META {}\n=======\n>>>>>>> other";
    for text in ["A title\n# CELL *\na", "# MARKDOWN *\nprose", "# METADATA *\n# META {\n}", conflict] {
        assert!(!planned(text, None).unwrap().warnings.is_empty(), "{text}");
    }
}

#[test]
fn an_environments_confs_keep_their_spelling_and_an_error_quotes_none() {
    let root = tempfile::tempdir().unwrap();
    let item = root.path().join("shared/Etl.Environment");
    fs::create_dir_all(item.join("Setting")).unwrap();
    fs::write(item.join(".platform"), r#"{"config": {"logicalId": "AB"}}"#).unwrap();
    assert_eq!(environment::confs("other", root.path()).unwrap(), None);
    assert_eq!(environment::confs("ab", root.path()).unwrap(), Some([].into()));
    let read = |text: &str| {
        fs::write(item.join("Setting/Sparkcompute.yml"), text).unwrap();
        environment::confs("ab", root.path()).map(|confs| serde_json::json!(confs))
    };

    let saved =
        "\u{feff}driver_cores: 4\r\nspark_conf:\r\n  a: true\r\n  b: 1.10\r\n  c: 'x: y'\r\n  d:\r\n  e: NO\r\n";
    assert_eq!(read(saved).unwrap(), serde_json::json!({"a": "true", "b": "1.10", "c": "x: y", "d": "", "e": "NO"}));
    for none in ["", "spark_conf:", "spark_conf: {}", "runtime_version: 1.3"] {
        assert_eq!(read(none).unwrap(), serde_json::json!({}), "{none}");
    }
    let error = read("spark_conf:\n  key: [s3cret").unwrap_err().to_string();
    assert!(error.contains("Sparkcompute.yml is not valid at line 2") && !error.contains("s3cret"), "{error}");
}
