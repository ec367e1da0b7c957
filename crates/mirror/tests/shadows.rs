//! Pins, how they end, and publishing, with no Delta writer.

mod lake;

use std::fs;

use lake::{Lake, SESSION, commit, get, hour, names, put, shadowed, versions};
use lsm_mirror::{ErrorKind, Purpose, Removal};

fn lake_with_table(last: u64) -> Lake {
    let lake = Lake::new();
    (0..=last).for_each(|version| lake.commit("t", version));
    lake
}

#[test]
fn nothing_later_shows_in_a_pinned_log_and_a_mount_pins_only_when_it_writes() {
    for purpose in [SESSION, Purpose::Mount] {
        let lake = lake_with_table(1);
        let mirror = lake.open(purpose);
        assert_eq!(versions(&mirror, "t"), [0, 1]);
        lake.commit("t", 2);
        mirror.refresh(None).unwrap();
        let seen = versions(&mirror, "t").len() as u64;
        assert_eq!(seen, if purpose == SESSION { 2 } else { 3 });

        put(&mirror, &commit("t", seen), "ours");
        lake.commit("t", 3);
        lake.store("Tables/t/_delta_log/00000000000000000003.crc", "theirs");
        lake.store("Tables/t/_delta_log/_last_checkpoint", "theirs");
        mirror.refresh(None).unwrap();
        assert_eq!(versions(&mirror, "t"), Vec::from_iter(0..=seen));
        assert_eq!(get(&mirror, &commit("t", seen)).unwrap(), "ours");
    }
}

#[test]
fn a_written_shadow_outlives_the_clean_up_of_its_log_but_names_the_way_out_of_a_vacuum() {
    let lake = lake_with_table(1);
    lake.store("Tables/t/a.parquet", "rows");
    let mirror = lake.open(SESSION);
    put(&mirror, &commit("t", 2), "ours");
    fs::remove_dir_all(lake.upstream("Tables/t")).unwrap();
    fs::remove_dir_all(lake.settings.runtime.state_root.join("cache")).unwrap();
    assert_eq!(get(&mirror, &commit("t", 0)).unwrap(), "theirs");
    let error = get(&mirror, "Tables/t/a.parquet").unwrap_err();
    assert!(error.kind == ErrorKind::Stale && error.message.contains("discard_shadow"), "{error}");
}

#[test]
fn as_of_picks_the_version_or_names_the_table() {
    let mut lake = lake_with_table(5);
    lake.commit("young", 4);
    (2..=3).for_each(|version| lake.commit("cleaned", version));
    lake.settings.runtime.as_of = Some(hour(3).into());
    let mirror = lake.open(SESSION);
    assert_eq!(versions(&mirror, "t"), [0, 1, 2, 3]);
    for table in ["young", "cleaned"] {
        assert!(mirror.pin(table).unwrap_err().message.contains(&format!("Sales.{table}")));
    }
    mirror.end_shadows(false, None).unwrap();
    assert_eq!(versions(&mirror, "t").len(), 6);
}

#[test]
fn as_of_goes_by_in_commit_timestamps_from_the_commit_that_has_the_first() {
    let lake = lake_with_table(2);
    // These files are of today, as after a copy. One first line is longer than a first read.
    for version in 3..=8 {
        let (note, time) = ("x".repeat(if version == 5 { 100_000 } else { 1 }), version * 3_600_000);
        let info = serde_json::json!({"commitInfo": {"userMetadata": note, "inCommitTimestamp": time}});
        lake.store(&commit("t", version), &format!("{info}\n{{}}"));
    }
    let mirror = lake.open(SESSION);
    for time in 0..=9 {
        mirror.end_shadows(false, Some(hour(time).into())).unwrap();
        assert_eq!(versions(&mirror, "t"), Vec::from_iter(0..=time.min(8)));
    }
}

#[test]
fn a_clone_is_published_only_once_onelake_has_its_files() {
    let lake = Lake::new();
    let (mirror, publisher) = (lake.open(SESSION), lake.publisher());
    let refusals = |table: &str| publisher.publish(&lake.sandbox(), &[table.into()], false).unwrap().refused;
    put(&mirror, "Tables/source/a b.parquet", "rows");
    put(&mirror, &commit("source", 0), r#"{"add": {"path": "a%20b.parquet"}}"#);
    let url = mirror.path("Tables/source").unwrap().url();
    put(&mirror, &commit("clone", 0), &format!(r#"{{"add": {{"path": "{url}/a%20b.parquet"}}}}"#));
    let vector = r#"{"storageType": "p", "pathOrInlineDv": "file:/tmp/v.bin"}"#;
    put(&mirror, &commit("local", 0), &format!(r#"{{"add": {{"path": "a", "deletionVector": {vector}}}}}"#));

    assert!(refusals("clone")[0].contains("source/a b.parquet"));
    assert!(refusals("local")[0].contains("file:/tmp/v.bin"));
    assert!(refusals("source").is_empty() && refusals("clone").is_empty());
    assert!(lake.upstream(&commit("clone", 0)).exists());
}

#[test]
fn a_table_that_a_catalog_manages_is_refused() {
    let lake = lake_with_table(0);
    lake.store("Tables/t/_delta_log/_staged_commits/00000000000000000001.x.json", "");
    assert!(lake.open(SESSION).pin("t").unwrap_err().message.contains("catalog"));
}

#[test]
fn a_rewind_removes_later_files_and_undoes_deletions() {
    let lake = lake_with_table(1);
    let mirror = lake.open(SESSION);
    for (version, file) in [(2, "a"), (3, "p=1/b")] {
        put(&mirror, &format!("Tables/t/{file}.parquet"), "rows");
        put(&mirror, &commit("t", version), "ours");
    }
    mirror.remove(&mirror.path(&commit("t", 0)).unwrap(), Removal::File).unwrap();
    assert_eq!(mirror.rewind("T", 3).unwrap_err().kind, ErrorKind::Invalid);

    assert_eq!(mirror.rewind("sales.T", 1).unwrap().removed_files, 1);
    assert_eq!(versions(&mirror, "t"), [0, 1, 2]);
    assert_eq!(names(&mirror, "Tables/t"), ["_delta_log", "a.parquet"]);
    mirror.rewind("t", 0).unwrap();
    assert_eq!((versions(&mirror, "t"), shadowed(&mirror)), (vec![0, 1], vec!["t Read".to_owned()]));
}

#[test]
fn a_session_ends_its_own_shadows_and_checkpoints_even_if_its_daemon_is_killed() {
    let lake = lake_with_table(0);
    put(&lake.open(Purpose::Mount), &commit("lasting", 0), "ours");
    let mirror = lake.open(SESSION);
    for path in [&commit("t", 1), "Files/watermark", "Files/stream/offsets/0", "Files/stream/metadata"] {
        put(&mirror, path, "ours");
    }
    drop(mirror);
    assert_eq!(shadowed(&lake.open(SESSION)), ["lasting Created", "t Written"]);

    let next = lake.open(Purpose::Session { owner: 2 });
    assert_eq!((shadowed(&next), names(&next, "Files")), (vec!["lasting Created".into()], vec!["watermark".into()]));
    next.discard(None, Some("lasting")).unwrap();
    put(&next, &commit("lasting", 0), "the session's own");
    assert_eq!(next.end_shadows(false, None).unwrap().shadows.len(), 1);
}

#[test]
fn publishing_goes_on_where_it_stopped_and_never_past_another_writer() {
    let lake = lake_with_table(0);
    lake.store("Files/config", "theirs");
    let (mirror, publisher) = (lake.open(SESSION), lake.publisher());
    let publish = || publisher.publish(&lake.sandbox(), &[], false).unwrap();
    for round in ["1", "2"] {
        put(&mirror, &format!("Tables/t/{round}.parquet"), round);
        put(&mirror, &commit("t", round.parse().unwrap()), round);
        put(&mirror, "Files/config", round);
        assert_eq!(publish().sent, ["Sales.t (1 commit(s), 1 file(s))", "Sales/Files/config"]);
        assert_eq!(fs::read_to_string(lake.upstream("Files/config")).unwrap(), round);
    }
    assert_eq!(publish().already_sent.len(), 2);

    put(&mirror, &commit("t", 3), "ours!!");
    put(&mirror, "Files/new", "ours");
    lake.commit("t", 3);
    assert_eq!(publish().refused.len(), 1);
    assert!(!lake.upstream("Files/new").exists());
}

#[test]
fn dropped_renamed_and_recreated_tables_are_never_published() {
    let lake = Lake::new();
    ["dropped", "recreated", "renamed"].into_iter().for_each(|table| lake.commit(table, 0));
    let mirror = lake.open(SESSION);
    let table = |name: &str| mirror.path(&format!("Tables/{name}")).unwrap();
    mirror.remove(&table("dropped"), Removal::Anything).unwrap();
    mirror.remove(&table("recreated"), Removal::Anything).unwrap();
    put(&mirror, &commit("recreated", 0), "ours");
    mirror.rename(&table("renamed"), &table("moved"), false).unwrap();
    assert_eq!(shadowed(&mirror), ["dropped Dropped", "moved Created", "recreated Created", "renamed Dropped"]);
    assert_eq!(lake.publisher().publish(&lake.sandbox(), &[], false).unwrap().refused.len(), 4);

    mirror.discard(None, None).unwrap();
    assert_eq!(names(&mirror, "Tables"), ["dropped", "recreated", "renamed"]);
}
