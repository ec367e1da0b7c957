//! A tree too large to be walked for each edit, under the real watcher. `LSM_SOAK` gives it 100,000 files.

use std::sync::atomic::Ordering::Relaxed;

use lsm_config::WriteMode;

use super::*;
use crate::testing::{FILES, many_files, mirror_of_folder, put};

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
