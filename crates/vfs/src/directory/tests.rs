//! The plain directory under the real watcher.

use std::sync::atomic::Ordering::Relaxed;

use lsm_config::WriteMode;

use super::*;
use crate::testing::{FILES, many_files, mirror_of_folder, put};

#[cfg(target_os = "linux")]
#[test]
fn a_power_loss_just_after_laying_out_is_no_edit() {
    let (folder, mirror) = mirror_of_folder(WriteMode::Writethrough);
    let (upstream, names) = (folder.path().join(FILES), ["emptied", "lost", "unrecorded", "edited"]);
    names.iter().for_each(|name| fs::write(upstream.join(name), name).unwrap());
    let lay_out = || {
        let directory = Directory::start(mirror.clone(), None).unwrap();
        directory.lay_out(&mirror.path("Files").unwrap(), Wanted::Tree).unwrap();
        directory
    };
    let directory = lay_out();
    let (files, sign) = (directory.tree.join("Sales/Files"), directory.tree.with_file_name("unsynced"));
    let (ledger, running) = (directory.intake.ledger.clone(), Arc::downgrade(&directory));
    drop(directory);
    while running.strong_count() > 0 {
        std::thread::yield_now();
    }

    // What a journaling filesystem may leave: names and times, but no bytes.
    for name in ["emptied", "unrecorded"] {
        let file = fs::File::options().write(true).open(files.join(name)).unwrap();
        let modified = file.metadata().unwrap().modified().unwrap();
        file.set_len(0).and_then(|()| file.set_modified(modified)).unwrap();
    }
    ledger.write(vec![("Sales/Files/unrecorded".into(), None)]).unwrap();
    fs::remove_file(files.join("lost")).unwrap();
    fs::write(files.join("edited"), "by a program").unwrap();
    fs::write(&sign, r#""an earlier boot""#).unwrap();

    lay_out().stop();
    mirror.flush().unwrap();
    for dir in [&upstream, &files] {
        let texts = names.map(|name| fs::read_to_string(dir.join(name)).unwrap());
        assert_eq!(texts, ["emptied", "lost", "unrecorded", "by a program"]);
        assert_eq!(fs::read_dir(dir).unwrap().count(), names.len());
    }
    assert!(!sign.exists());
}

/// `LSM_SOAK` gives it 100,000 files.
#[test]
fn a_large_tree_is_not_walked_and_no_edit_is_missed() {
    let (folder, mirror) = mirror_of_folder(WriteMode::Writethrough);
    let upstream = folder.path().join(FILES).join("big");
    fs::create_dir(&upstream).unwrap();
    (0..many_files()).for_each(|number| fs::write(upstream.join(number.to_string()), "old").unwrap());
    let path = |name: &str| mirror.path(&format!("Files/big/{name}")).unwrap();
    let directory = Directory::start(mirror.clone(), None).unwrap();
    directory.lay_out(&path(""), Wanted::Tree).unwrap();
    let big = directory.path().join("Sales/Files/big");
    let stored = |name: &str| {
        mirror.flush().unwrap();
        fs::read_to_string(upstream.join(name)).ok()
    };

    let round = |number: usize| {
        let [new, moved, deep] = ["new", "moved", "deep"].map(|name| format!("{name}{number}"));
        directory.lay_out(&path(&new), Wanted::Name).unwrap();
        fs::write(big.join(&new), "new").unwrap();
        directory.lay_out(&path(""), Wanted::Content).unwrap();
        directory.settle(&path(&new), Depth::Entry).unwrap();
        assert_eq!(stored(&new).unwrap(), "new");

        // Only the old name is asked about.
        fs::rename(big.join(number.to_string()), big.join(&moved)).unwrap();
        directory.settle(&path(&number.to_string()), Depth::Entry).unwrap();
        assert_eq!((stored(&number.to_string()), stored(&moved)), (None, Some("old".into())));

        put(&mirror, &path(&moved), b"from Spark");
        directory.changed(&path(&moved));
        assert_eq!(fs::read_to_string(big.join(&moved)).unwrap(), "from Spark");

        // Nothing is asked about, as at the end of a cell.
        fs::create_dir_all(big.join(&deep).join("er")).unwrap();
        fs::write(big.join(&deep).join("er/file"), "deep").unwrap();
        directory.intake.settle_recent().unwrap();
        assert_eq!(stored(&format!("{deep}/er/file")).unwrap(), "deep");
    };
    // The least, since the first rounds hear of the laying out, and a slow machine may make one give up on notices.
    let looks = (0..6).map(|number| {
        directory.disk.looks.store(0, Relaxed);
        round(number);
        directory.disk.looks.load(Relaxed)
    });
    let least = looks.min().unwrap();
    println!("{least} looks a round");
    assert!(least < 150, "{least}");
    assert!(!directory.intake.has_edits("", Depth::All).unwrap());
}
