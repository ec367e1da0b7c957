//! Real ProjFS and real junctions. These fail where the feature is off, with the command that turns it on.

use super::*;

/// With `Files` of the default lakehouse.
fn project(lake: &Lake) -> (Daemon, PathBuf) {
    let daemon = lake.start();
    let info = daemon.info();
    assert_eq!(info.presenter, PresenterKind::Projfs, "{:?}", info.mount_problem);
    (daemon, info.mountpoint.unwrap().join(r"default\Files"))
}

fn names(dir: &Path) -> Vec<String> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn folders_list_in_order_and_files_read_whole() {
    let lake = Lake::new(WriteMode::Sandbox, FilesMode::Lazy);
    let large: Vec<u8> = (0..5_000_001_u32).map(|at| (at % 251) as u8).collect();
    fs::write(lake.upstream("Large.bin"), &large).unwrap();
    // More than one of ProjFS's buffers holds.
    (0..2000).for_each(|number| fs::write(lake.upstream(&format!("dir/{number:04}.part")), "").unwrap());
    let (_daemon, files) = project(&lake);

    assert_eq!(names(&files), ["a.csv", "dir", "Large.bin"]);
    assert_eq!(names(&files.join("dir")).len(), 2001);
    assert!(fs::read(files.join("LARGE.BIN")).unwrap() == large);
    let matched = Command::new("cmd").args(["/c", "dir", "/b", "199?.part"]).current_dir(files.join("dir")).output();
    assert_eq!(matched.unwrap().stdout.lines().count(), 10);
}

#[test]
fn programs_and_spark_see_each_others_changes() {
    let lake = Lake::new(WriteMode::Sandbox, FilesMode::Lazy);
    let (daemon, files) = project(&lake);
    // It is renamed before it has its bytes, and another takes its name.
    fs::rename(files.join("a.csv"), files.join("a.bak")).unwrap();
    fs::write(files.join("a.csv"), "new").unwrap();
    fs::remove_dir_all(files.join("dir")).unwrap();
    fs::create_dir(files.join("out")).unwrap();
    assert_eq!([daemon.get("a.bak").unwrap(), daemon.get("a.csv").unwrap()], ["a.csv", "new"]);
    assert_eq!(daemon.get("dir/Größe.txt").unwrap_err().kind, ErrorKind::NotFound);

    for path in ["a.csv", "out/part", "dir/again"] {
        daemon.put(path, "from Spark");
        assert_eq!(text(files.join(path)), "from Spark", "{path}");
    }
    daemon.ask(Request::Clear { lakehouse: None, paths: Vec::new(), edits: true }).unwrap();
    assert_eq!((names(&files), text(files.join("a.csv"))), (vec!["a.csv".into(), "dir".into()], "a.csv".into()));

    fs::write(lake.upstream("a.csv"), "changed upstream").unwrap();
    daemon.ask(Request::Refresh { path: None }).unwrap();
    assert_eq!(text(files.join("a.csv")), "changed upstream");
}

#[test]
fn an_edit_made_while_the_daemon_was_down_is_found() {
    let lake = Lake::new(WriteMode::Sandbox, FilesMode::Lazy);
    let (daemon, files) = project(&lake);
    fs::write(files.join("a.csv"), "first").unwrap();
    let on_disk = files.join("a.csv").canonicalize().unwrap();
    drop(daemon);
    fs::write(on_disk, "while down").unwrap();
    assert_eq!(project(&lake).0.get("a.csv").unwrap(), "while down");
}

#[test]
fn readonly_refuses_changes() {
    let lake = Lake::new(WriteMode::Readonly, FilesMode::Lazy);
    let (_daemon, files) = project(&lake);
    let file = files.join("a.csv");
    for attempt in [fs::write(&file, "x"), fs::remove_file(&file), fs::rename(&file, files.join("b"))] {
        assert_eq!(attempt.unwrap_err().kind(), std::io::ErrorKind::PermissionDenied);
    }
    assert_eq!(text(file), "a.csv");
}

#[test]
fn awkward_names_stay_apart() {
    let lake = Lake::new(WriteMode::Sandbox, FilesMode::Lazy);
    let (daemon, files) = project(&lake);
    let written = ["Twin", "at 10:30?", "nul", "twin"];
    written.iter().for_each(|name| daemon.put(&format!("odd/{name}"), name));
    let mut read: Vec<_> = names(&files.join("odd")).iter().map(|name| text(files.join("odd").join(name))).collect();
    read.sort();
    assert_eq!(read, written);
}

#[test]
fn a_standalone_mount_comes_and_goes() {
    let lake = Lake::new(WriteMode::Writethrough, FilesMode::Lazy);
    let mountpoint = lake.folder.path().join("mount");
    let run = |flag| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lsm-mount"));
        command.arg(&mountpoint).args([flag, "--no-config", "--write-mode", "writethrough"]);
        command.arg("--workspace-path").arg(lake.folder.path().join("workspace"));
        let done = command.arg("--state-root").arg(&lake.settings.runtime.state_root).output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    };
    run("--daemon");
    fs::write(mountpoint.join(r"Sales\Files\new.txt"), "new").unwrap();
    run("--unmount");
    assert_eq!((text(lake.upstream("new.txt")), names(&mountpoint)), ("new".into(), Vec::new()));
}
