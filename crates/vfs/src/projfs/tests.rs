//! The presenter over a real mirror and a simulated ProjFS.

mod growth;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Weak};

use lsm_config::WriteMode;
use lsm_mirror::{ErrorKind, LakePath, Mirror, Node, Removal};
use rand::prelude::*;

use super::Projection;
use super::folders::split;
use super::provider::{CHUNK, Hydration};
use super::simulated::Simulated;
use crate::intake::watch::{Follower, Job};
use crate::intake::{Depth, join};
use crate::presenter::Presenter;
use crate::testing::{FILES, mirror_of_folder};

/// By path below `Files`: a file's bytes, or `None` for a folder.
type Tree = BTreeMap<String, Option<Vec<u8>>>;

struct Bench {
    disk: Arc<Simulated>,
    mirror: Arc<Mirror>,
    running: Option<(Projection, Receiver<Job>)>,
    folder: tempfile::TempDir,
}

fn key(path: &str) -> String {
    join("Sales/Files", path)
}

impl Bench {
    fn new(mode: WriteMode, files: &[&str]) -> Self {
        let (folder, mirror) = mirror_of_folder(mode);
        let mut bench = Self { disk: Arc::default(), mirror, running: None, folder };
        files.iter().for_each(|path| bench.store(path, path));
        bench.start();
        bench
    }

    fn start(&mut self) {
        let ledger = self.folder.path().join("ledger.db");
        let (mut projection, jobs) = Projection::new(self.mirror.clone(), self.disk.clone(), &ledger).unwrap();
        // The harder case, where the tree is not looked at whole.
        projection.intake.large_from = 0;
        *self.disk.provider.lock() = Arc::downgrade(&projection.provider);
        self.disk.notices.lock().clear();
        projection.resume().unwrap();
        self.running = Some((projection, jobs));
    }

    fn crash(&mut self) {
        (self.running, *self.disk.provider.lock()) = (None, Weak::new());
    }

    fn projection(&self) -> &Projection {
        &self.running.as_ref().unwrap().0
    }

    /// Delivers some notices, in any order, and does the jobs that follow.
    fn deliver(&self, random: &mut StdRng) {
        let (projection, jobs) = self.running.as_ref().unwrap();
        let mut notices = self.disk.notices.lock();
        notices.shuffle(random);
        let late = random.random_range(0..=notices.len());
        notices.drain(late..).for_each(|(key, has_left)| projection.provider.notice(&key, has_left));
        drop(notices);
        while let Ok(job) = jobs.try_recv() {
            match job {
                Job::Look => assert!(projection.intake.look()),
                Job::Update(path) => projection.update(path.as_ref()),
            }
        }
    }

    fn upstream(&self, path: &str) -> PathBuf {
        self.folder.path().join(FILES).join(path)
    }

    fn store(&self, path: &str, text: &str) {
        fs::create_dir_all(self.upstream(split(path).0)).unwrap();
        fs::write(self.upstream(path), text).unwrap();
    }

    fn path(&self, path: &str) -> LakePath {
        self.mirror.path(&join("Files", path)).unwrap()
    }

    /// As the local API makes a change for Spark.
    fn change(&self, paths: &[&str], work: impl FnOnce(&[LakePath])) {
        let paths: Vec<_> = paths.iter().map(|path| self.path(path)).collect();
        paths.iter().for_each(|path| self.projection().settle(path, Depth::All).unwrap());
        work(&paths);
        paths.iter().for_each(|path| self.projection().changed(path));
    }

    fn put(&self, path: &str, bytes: &[u8]) {
        self.change(&[path], |paths| crate::testing::put(&self.mirror, &paths[0], bytes));
    }

    fn text(&self, path: &str) -> String {
        String::from_utf8(self.disk.read(&key(path)).unwrap()).unwrap()
    }

    fn names(&self, dir: &str) -> Vec<String> {
        self.disk.list(&key(dir)).unwrap().into_iter().map(|(name, _)| name).collect()
    }

    fn seen_by_programs(&self, dir: &str) -> Tree {
        let mut tree = Tree::new();
        for (name, is_dir) in self.disk.list(&key(dir)).unwrap() {
            let path = join(dir, &name);
            tree.extend(if is_dir { self.seen_by_programs(&path) } else { Tree::new() });
            tree.insert(path.clone(), (!is_dir).then(|| self.disk.read(&key(&path)).unwrap()));
        }
        tree
    }

    fn seen_by_spark(&self) -> Tree {
        let root = self.path("");
        self.projection().settle(&root, Depth::All).unwrap();
        let entry = |(path, node): (LakePath, Node)| {
            let bytes = if let Node::File(file) = node { self.mirror.read(&file, 0, CHUNK).ok() } else { None };
            (path.strip_prefix(&root).unwrap().to_owned(), bytes)
        };
        self.mirror.walk(&root).unwrap().into_iter().skip(1).map(entry).collect()
    }
}

fn take_subtree(model: &mut Tree, root: &str) -> Tree {
    model.extract_if(.., |path, _| path == root || path.starts_with(&format!("{root}/"))).collect()
}

/// Programs and Spark change one tree at random, and both must always see what a plain map holds.
fn run_model(mode: WriteMode, seed: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    let mut bench = Bench::new(mode, &["a", "b", "c/a", "c/B2", "c/c/a"]);
    let original = bench.seen_by_spark();
    let mut model = original.clone();
    for step in 0..150 {
        let mut pick = || {
            let dirs = model.iter().filter(|(_, bytes)| bytes.is_none()).map(|(path, _)| &**path).chain([""]);
            join(dirs.choose(&mut random).unwrap(), ["a", "b", "B2", "c"].choose(&mut random).unwrap())
        };
        let (path, other, bytes) = (pick(), pick(), format!("{step:03}").into_bytes());
        let (is_dir, exists) = (model.get(&path) == Some(&None), model.contains_key(&path));
        let may_move = exists
            && !format!("{other}/").starts_with(&format!("{path}/"))
            && model.get(&other).is_none_or(|target| target.is_some() && !is_dir);
        // Programs name what exists in any case.
        let typed = if exists && random.random() { key(&path).to_lowercase() } else { key(&path) };
        let action = random.random_range(0..20);
        println!("seed {seed}: action {action} on {typed} and {other}, exists: {exists}");
        let mut is_moved = false;
        match action {
            0..3 if !is_dir => {
                bench.disk.write(&typed, &bytes).unwrap();
                model.insert(path.clone(), Some(bytes));
            }
            3..5 if !exists => {
                bench.disk.make_dir(&typed);
                model.insert(path.clone(), None);
            }
            5 if exists => {
                bench.disk.remove(&typed).unwrap();
                take_subtree(&mut model, &path);
            }
            6..9 if may_move => {
                is_moved = bench.disk.rename(&typed, &key(&other)).is_ok();
                assert!(is_moved || is_dir);
            }
            9..11 if !is_dir => {
                bench.put(&path, &bytes);
                model.insert(path.clone(), Some(bytes));
            }
            11 if exists => {
                bench.change(&[&path], |paths| bench.mirror.remove(&paths[0], Removal::Anything).unwrap());
                take_subtree(&mut model, &path);
            }
            12 if may_move => {
                bench.change(&[&path, &other], |paths| drop(bench.mirror.rename(&paths[0], &paths[1], true).unwrap()));
                is_moved = true;
            }
            13 => bench.deliver(&mut random),
            14 => assert_eq!(bench.disk.stat(&typed).is_ok(), exists),
            15 => bench.projection().sweep(random.random()),
            16 => {
                bench.crash();
                if !is_dir && bench.disk.stat(&typed).is_ok() && bench.disk.write(&typed, &bytes).is_ok() {
                    model.insert(path.clone(), Some(bytes));
                }
                bench.start();
            }
            17 if mode == WriteMode::Sandbox && step % 4 == 0 => {
                bench.projection().intake.settle_all().unwrap();
                bench.mirror.clear(None, &[], true).unwrap();
                bench.projection().all_changed();
                model = original.clone();
            }
            17 => {
                // With every notice in, they alone must lead to every edit.
                while !bench.disk.notices.lock().is_empty() {
                    bench.deliver(&mut random);
                }
                bench.projection().intake.settle_recent().unwrap();
                assert!(!bench.projection().intake.has_edits("", Depth::All).unwrap());
            }
            18 => assert_eq!(bench.seen_by_programs(""), model),
            19 => assert_eq!(bench.seen_by_spark(), model),
            _ => {}
        }
        if is_moved {
            let moved = take_subtree(&mut model, &path);
            model.extend(moved.into_iter().map(|(old, bytes)| ([&other, &old[path.len()..]].concat(), bytes)));
        }
    }
    assert_eq!(bench.seen_by_spark(), model);
    assert_eq!(bench.seen_by_programs(""), model);
    bench.projection().intake.take_refusals().unwrap();
    for (path, bytes) in if mode == WriteMode::Sandbox { original } else { model } {
        assert_eq!(fs::read(bench.upstream(&path)).ok(), bytes, "{path} upstream, with seed {seed}");
    }
}

/// A soak runs many more, from `LSM_SEED` on.
fn seeds() -> std::ops::Range<u64> {
    let first = std::env::var("LSM_SEED").map_or(0, |seed| seed.parse().unwrap());
    first..first + if std::env::var_os("LSM_SOAK").is_some() { 300 } else { 6 }
}

#[test]
fn a_sandbox_follows_the_model() {
    seeds().for_each(|seed| run_model(WriteMode::Sandbox, seed));
}

#[test]
fn writethrough_follows_the_model() {
    seeds().for_each(|seed| run_model(WriteMode::Writethrough, seed));
}

#[test]
fn an_enumeration_keeps_its_first_pattern_until_it_restarts() {
    let bench = Bench::new(WriteMode::Sandbox, &["b.csv", "_.csv", "C.txt", "a.csv"]);
    bench.disk.stat("Sales/Files").unwrap();
    let mut pass = bench.projection().provider.enumerate("sales/FILES").unwrap();
    let mut take = |restart, pattern, room| {
        let mut names = Vec::new();
        let fitted = pass.resume(&*bench.disk, restart, pattern, |entry| {
            names.push(entry.spelling.clone());
            if names.len() <= room { Ok(()) } else { Err("full") }
        });
        fitted.ok().map(|()| names[..room.min(names.len())].join(" "))
    };
    assert_eq!(take(false, "*.csv", 0), None);
    assert_eq!(take(false, "*.txt", 2).unwrap(), "a.csv b.csv");
    assert_eq!(take(false, "", 2).unwrap(), "_.csv");
    assert_eq!(take(false, "", 2).unwrap(), "");
    assert_eq!(take(true, "", 9).unwrap(), "a.csv b.csv C.txt _.csv");
    assert_eq!([take(true, "c.TXT", 9).unwrap(), take(false, "", 9).unwrap()], ["C.txt", ""]);
    assert_eq!(take(true, "absent", 9).unwrap(), "");
}

#[test]
fn names_that_differ_in_case_are_never_merged() {
    let bench = Bench::new(WriteMode::Sandbox, &[]);
    bench.put("data.csv", b"lower");
    assert_eq!(bench.text("DATA.csv"), "lower");
    bench.put("Data.csv", b"upper");

    let mut names = bench.names("");
    names.sort();
    assert_eq!(names.iter().map(|name| bench.text(name)).collect::<Vec<_>>(), ["upper", "lower"]);
    assert_eq!(bench.disk.read(&key("data.csv")).unwrap_err().kind, ErrorKind::NotFound);
    assert!(bench.mirror.take_notices().concat().contains(&names[0]));

    bench.disk.write(&key(&names[0]), b"edited").unwrap();
    bench.disk.remove(&key(&names[1])).unwrap();
    assert_eq!(bench.seen_by_spark(), Tree::from([("Data.csv".into(), Some(b"edited".into()))]));
    bench.projection().sweep(false);
    assert_eq!(bench.names(""), ["Data.csv"]);
}

#[test]
fn a_rename_may_change_only_the_case() {
    let bench = Bench::new(WriteMode::Sandbox, &["name"]);
    bench.disk.rename(&key("name"), &key("NAME")).unwrap();
    assert_eq!(bench.seen_by_spark(), Tree::from([("NAME".into(), Some(b"name".into()))]));
    assert_eq!(bench.names(""), ["NAME"]);
}

#[test]
fn a_renamed_placeholder_gets_its_bytes_before_its_old_name_is_reused() {
    let bench = Bench::new(WriteMode::Writethrough, &["old"]);
    bench.disk.rename(&key("old"), &key("new")).unwrap();
    bench.disk.make_dir(&key("old"));
    assert_eq!(bench.seen_by_spark(), Tree::from([("new".into(), Some(b"old".into())), ("old".into(), None)]));
}

#[test]
fn asking_about_one_end_of_a_move_takes_in_the_other() {
    let bench = Bench::new(WriteMode::Writethrough, &["from/a", "to/b"]);
    bench.disk.rename(&key("FROM/A"), &key("TO/moved")).unwrap();
    bench.projection().settle(&bench.path("from/a"), Depth::Entry).unwrap();
    assert_eq!(fs::read_to_string(bench.upstream("to/moved")).unwrap(), "from/a");
    assert!(!bench.upstream("from/a").exists());
}

#[test]
fn a_commit_brings_its_files_before_their_notices_come() {
    let bench = Bench::new(WriteMode::Writethrough, &["table/_delta_log/0.json"]);
    ["table/part", "table/_delta_log/1.json"].iter().for_each(|path| bench.disk.write(&key(path), b"new").unwrap());
    bench.projection().settle(&bench.path("table/_delta_log"), Depth::Children).unwrap();
    assert!(bench.upstream("table/part").exists());
}

#[test]
fn a_renamed_placeholder_whose_bytes_are_gone_holds_up_no_other_edit() {
    let bench = Bench::new(WriteMode::Sandbox, &["a"]);
    bench.disk.rename(&key("a"), &key("renamed")).unwrap();
    bench.store("a", "changed");
    bench.disk.write(&key("other"), b"other").unwrap();
    assert_eq!(bench.seen_by_spark().get("other"), Some(&Some(b"other".into())));
    assert!(bench.projection().intake.take_refusals().unwrap_err().message.contains("renamed was not made"));
}

#[test]
fn names_that_windows_forbids_can_be_read_and_edited() {
    let bench = Bench::new(WriteMode::Sandbox, &[]);
    let paths = ["at=10:30/nul.txt", "at=10:30/what?", "at=10:30/..\\up", "at=10:30/dot."];
    paths.iter().for_each(|path| bench.put(path, path.as_bytes()));
    for (spelling, bytes) in bench.seen_by_programs("") {
        bytes.inspect(|bytes| bench.disk.write(&key(&spelling), &[bytes, &b"!"[..]].concat()).unwrap());
    }
    let edited = paths.map(|path| (path.to_owned(), Some(format!("{path}!").into_bytes())));
    assert_eq!(bench.seen_by_spark(), edited.into_iter().chain([("at=10:30".into(), None)]).collect());
}

#[test]
fn readonly_refuses_changes_and_reports_new_files() {
    let bench = Bench::new(WriteMode::Readonly, &["a"]);
    let (before, disk) = (bench.seen_by_spark(), &bench.disk);
    let attempts = [disk.write(&key("A"), b"x"), disk.remove(&key("a")), disk.rename(&key("a"), &key("b"))];
    assert_eq!(attempts.map(|attempt| attempt.unwrap_err().kind), [ErrorKind::ReadOnly; 3]);
    disk.write(&key("new"), b"x").unwrap();
    assert_eq!(bench.seen_by_spark(), before);
    assert_eq!(bench.projection().intake.take_refusals().unwrap_err().kind, ErrorKind::ReadOnly);
    disk.remove(&key("new")).unwrap();
}

#[test]
fn what_fabric_owns_cannot_be_removed() {
    let bench = Bench::new(WriteMode::Writethrough, &[]);
    assert_eq!(bench.disk.remove("Sales/Files").unwrap_err().kind, ErrorKind::NotPermitted);
}

#[test]
fn a_change_upstream_shows_once_the_file_is_closed() {
    let bench = Bench::new(WriteMode::Sandbox, &["read", "held"]);
    assert_eq!([bench.text("read"), bench.text("held")], ["read", "held"]);
    *bench.disk.held.lock() = Some(key("held"));
    ["read", "held"].iter().for_each(|path| bench.store(path, "changed"));
    bench.mirror.refresh(None).unwrap();
    bench.projection().all_changed();
    assert_eq!([bench.text("read"), bench.text("held")], ["changed", "held"]);
    assert!(bench.mirror.take_notices().concat().contains("out of date"));

    *bench.disk.held.lock() = None;
    bench.projection().sweep(false);
    assert_eq!(bench.text("held"), "changed");
    assert!(bench.mirror.edits().is_empty());
}

#[test]
fn a_placeholder_never_gets_another_versions_bytes() {
    let bench = Bench::new(WriteMode::Sandbox, &["a"]);
    bench.disk.stat(&key("a")).unwrap();
    bench.store("a", "changed");
    assert_eq!(bench.disk.read(&key("a")).unwrap_err().kind, ErrorKind::Stale);
    bench.deliver(&mut StdRng::seed_from_u64(0));
    assert_eq!(bench.text("a"), "changed");
}

#[test]
fn a_lost_placeholder_removes_nothing_upstream() {
    let mut bench = Bench::new(WriteMode::Writethrough, &["a", "dir/b"]);
    let before = bench.seen_by_programs("");
    bench.crash();
    ["a", "dir"].iter().for_each(|path| bench.disk.lose(&key(path)));
    bench.start();
    assert_eq!((bench.seen_by_spark(), bench.seen_by_programs("")), (before.clone(), before));
}

#[test]
fn a_half_written_file_is_not_uploaded() {
    let bench = Bench::new(WriteMode::Writethrough, &[]);
    *bench.disk.held.lock() = Some(key("new"));
    bench.disk.write(&key("new"), b"half").unwrap();
    bench.projection().intake.settle_all().unwrap();
    assert!(!bench.upstream("new").exists());
    *bench.disk.held.lock() = None;
    bench.projection().intake.settle_all().unwrap();
    assert!(bench.upstream("new").exists());
}

#[test]
fn a_cancelled_read_stops_at_the_next_chunk() {
    let bench = Bench::new(WriteMode::Sandbox, &[]);
    bench.put("large", &vec![7; 3 * CHUNK]);
    let provider = &bench.projection().provider;
    let version = provider.keep_version("large", &bench.mirror.file(&bench.path("large")).unwrap()).unwrap();
    let (is_cancelled, mut written) = (AtomicBool::new(false), 0);
    let outcome = provider.hydrate(
        &Hydration { version, range: 0..3 * CHUNK as u64, is_ours: false },
        &is_cancelled,
        |_, bytes| {
            written += bytes.len();
            is_cancelled.store(true, Ordering::Relaxed);
            Ok(())
        },
    );
    assert_eq!((outcome.is_err(), written), (true, CHUNK));
}
