//! A real `lsm-mount.exe` over a folder workspace. All but `needs_real_windows` also runs under Wine.

#![cfg(windows)]
#![allow(clippy::unwrap_used, reason = "these are tests")]

mod needs_real_windows;

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use lsm_config::{FilesMode, Settings, WriteMode};
use lsm_mirror::{ErrorKind, Result};
use lsm_vfs::api::{CreateMode, Info, PresenterKind, Request};
use lsm_vfs::daemon::{Child, Launch};
use lsm_vfs::process::{Family, set_apart};

struct Lake {
    folder: tempfile::TempDir,
    settings: Settings,
}

impl Lake {
    fn new(write_mode: WriteMode, files_mode: FilesMode) -> Self {
        let (folder, mut settings) = (tempfile::tempdir().unwrap(), Settings::default());
        settings.workspace.path = Some(folder.path().join("workspace"));
        settings.lakehouses.default = Some("Sales".into());
        (settings.runtime.state_root, settings.runtime.write_mode) = (folder.path().join("state"), write_mode);
        (settings.runtime.sandbox, settings.files.mode) = (Some("main".into()), files_mode);
        let lake = Self { folder, settings };
        fs::create_dir_all(lake.upstream("dir")).unwrap();
        ["a.csv", "dir/Größe.txt"].iter().for_each(|path| fs::write(lake.upstream(path), path).unwrap());
        lake
    }

    fn upstream(&self, path: &str) -> PathBuf {
        self.folder.path().join("workspace/Sales.Lakehouse/Files").join(path)
    }

    fn start(&self) -> Daemon {
        Daemon(Child::spawn(Command::new(env!("CARGO_BIN_EXE_lsm-mount")), &self.settings, Launch::Session).unwrap())
    }
}

/// Its paths are below `Files`.
struct Daemon(Child);

impl Daemon {
    fn info(&self) -> Info {
        self.0.client().call(&Request::Info {}).unwrap()
    }

    fn ask(&self, request: Request) -> Result<serde_json::Value> {
        self.0.client().call(&request)
    }

    fn lay_out(&self, path: &str) -> Result<PathBuf> {
        let path = format!("Files/{path}");
        self.0.client().call(&Request::LayOut { path, recursive: true, content: None, write: false })
    }

    fn get(&self, path: &str) -> Result<String> {
        Ok(String::from_utf8(self.0.client().open(&format!("Files/{path}"))?.read_at(0, 1 << 20)?).unwrap())
    }

    fn put(&self, path: &str, text: &str) {
        let mut file = self.0.client().create(&format!("Files/{path}"), CreateMode::Overwrite).unwrap();
        file.write(text.as_bytes()).unwrap();
        file.close().unwrap();
    }
}

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn without_projfs_the_daemon_falls_back_and_says_how_to_turn_it_on() {
    let lake = Lake::new(WriteMode::Sandbox, FilesMode::Lazy);
    let daemon = lake.start();
    let info = daemon.info();
    if Path::new(&std::env::var("SystemRoot").unwrap()).join("System32/ProjectedFSLib.dll").exists() {
        assert_eq!((info.presenter, info.mount_problem), (PresenterKind::Projfs, None));
    } else {
        assert_eq!(info.presenter, PresenterKind::Directory);
        assert!(info.mount_problem.unwrap().contains("Enable-WindowsOptionalFeature"));
    }
    assert_eq!(text(daemon.lay_out("a.csv").unwrap()), "a.csv");
}

#[test]
fn edits_in_the_plain_folder_reach_the_sandbox_and_no_further() {
    let lake = Lake::new(WriteMode::Sandbox, FilesMode::Mirror);
    let daemon = lake.start();
    let files = daemon.lay_out("").unwrap();
    assert_eq!(text(files.join("dir/Größe.txt")), "dir/Größe.txt");

    fs::write(files.join("a.csv"), "A.CSV").unwrap();
    fs::rename(files.join("dir"), files.join("moved")).unwrap();
    assert_eq!([daemon.get("a.csv").unwrap(), daemon.get("moved/Größe.txt").unwrap()], ["A.CSV", "dir/Größe.txt"]);
    assert_eq!(daemon.get("dir/Größe.txt").unwrap_err().kind, ErrorKind::NotFound);
    daemon.put("a.csv", "from Spark");
    assert_eq!(text(files.join("a.csv")), "from Spark");

    let in_sandbox = daemon.info().sandbox_dir.join("directory-sandbox/lakehouse/Sales/Files");
    drop(daemon);
    fs::write(in_sandbox.join("a.csv"), "while down").unwrap();
    assert_eq!(lake.start().get("a.csv").unwrap(), "while down");
    assert_eq!([text(lake.upstream("a.csv")), text(lake.upstream("dir/Größe.txt"))], ["a.csv", "dir/Größe.txt"]);
}

#[test]
fn the_plain_folder_writes_through() {
    let lake = Lake::new(WriteMode::Writethrough, FilesMode::Mirror);
    let daemon = lake.start();
    let files = daemon.lay_out("").unwrap();
    fs::write(files.join("new.txt"), "new").unwrap();
    fs::remove_file(files.join("a.csv")).unwrap();
    daemon.ask(Request::Flush {}).unwrap();
    assert_eq!((text(lake.upstream("new.txt")), lake.upstream("a.csv").exists()), ("new".into(), false));
}

#[test]
fn the_plain_folder_refuses_names_that_windows_would_merge() {
    let lake = Lake::new(WriteMode::Sandbox, FilesMode::Mirror);
    let daemon = lake.start();
    let laid_out = daemon.lay_out("a.csv").unwrap();
    for (name, why) in [("A.csv", "letter case"), ("a.csv:x", "forbids"), (r"..\up", "forbids"), ("nul", "forbids")] {
        daemon.put(name, name);
        assert!(daemon.lay_out(name).unwrap_err().message.contains(why), "{name}");
        assert_eq!(daemon.get(name).unwrap(), name);
    }
    assert_eq!([text(laid_out), daemon.get("a.csv").unwrap()], ["a.csv", "a.csv"]);
}

#[test]
fn a_family_ends_with_its_holder() {
    // The inner shell waits for input and holds the pipe, so the pipe ends only when both shells have.
    let mut command = Command::new("cmd");
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    set_apart(&mut command);
    let mut leader = command.spawn().unwrap();
    let family = Family::of(&leader).unwrap();
    let (mut input, mut output) = (leader.stdin.take().unwrap(), BufReader::new(leader.stdout.take().unwrap()));
    std::io::Write::write_all(&mut input, b"cmd /k echo inner%OS%\r\n").unwrap();
    assert!(output.by_ref().lines().any(|line| line.unwrap().contains("innerWindows_NT")));
    drop(family);
    output.read_to_end(&mut Vec::new()).unwrap();
    leader.wait().unwrap();
}
