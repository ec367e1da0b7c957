//! What users stored opens whole in every later release.

mod lake;

use std::fs;

use lake::{Lake, commit, get, names, shadowed};
use lsm_mirror::{ErrorKind, Node, Purpose};

#[test]
fn a_sandbox_of_format_1_opens_whole() {
    let lake = Lake::new();
    ["changed", "removed", "old", "folder/a"]
        .into_iter()
        .for_each(|name| lake.store(&format!("Files/{name}"), "theirs"));
    let edits = lake.sandbox().join("edits");
    fs::create_dir_all(edits.join("blobs")).unwrap();
    fs::write(lake.sandbox().join("sandbox.json"), r#"{"format":1,"workspace":"w","project_dir":"p"}"#).unwrap();
    rusqlite::Connection::open(edits.join("index.db")).unwrap().execute_batch(include_str!("format_1.sql")).unwrap();
    for (id, text) in (1..).zip(["changed", "new", "ours", "theirs"]) {
        fs::write(edits.join(format!("blobs/{id}")), text).unwrap();
    }

    let mirror = lake.open(Purpose::Mount);
    assert_eq!(names(&mirror, "Files"), ["changed", "linked", "made", "moved", "renamed", "symlink"]);
    assert_eq!(names(&mirror, "Files/moved"), ["a"]);
    let paths = ["Files/changed", "Files/linked", "Files/made/new", &commit("t", 0), &commit("t", 1)];
    assert_eq!(paths.map(|path| get(&mirror, path).unwrap()), ["changed", "changed", "new", "theirs", "ours"]);
    let stat = |path| mirror.stat(&mirror.path(path).unwrap()).unwrap();
    assert_eq!((stat("Files/linked").attributes().links, stat("Files/renamed").attributes().size), (2, 6));
    assert!(matches!(stat("Files/symlink"), Node::Symlink(target, _) if &*target == "changed"));
    assert_eq!(shadowed(&mirror), ["t Written"]);
}

#[test]
fn a_sandbox_of_a_later_format_is_refused_and_left_alone() {
    let lake = Lake::new();
    fs::create_dir_all(lake.sandbox()).unwrap();
    fs::write(lake.sandbox().join("sandbox.json"), r#"{"format":999}"#).unwrap();
    let error = lsm_mirror::sandbox::Sandbox::claim(&lake.settings, false).err().unwrap();
    assert!(error.kind == ErrorKind::Invalid && error.message.contains("upgrade"), "{error}");
    assert!(!lake.sandbox().join("edits").exists());
}
