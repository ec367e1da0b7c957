//! Callbacks made as ProjFS makes them, and answered through [the stand-in](super::stand_in).

use std::fs;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicI32, Ordering};

use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Storage::FileSystem::{FILE_ATTRIBUTE_NORMAL, FILE_ATTRIBUTE_READONLY};
use windows_sys::Win32::Storage::ProjectedFileSystem::*;
use windows_sys::core::{GUID, HRESULT};

use super::library::failure;
use super::stand_in::{CLOSED_STREAM, COMPLETION, Page, RECORD, STAND_IN};
use super::*;
use crate::intake::ledger::Laid;
use crate::testing::{FILES, mirror_of_folder, put};
use crate::windows::{UNIX_EPOCH_TICKS, wide};

const ID: GUID = GUID::from_u128(7);

struct Bench {
    projfs: Arc<Projfs>,
    mirror: Arc<Mirror>,
    folder: tempfile::TempDir,
    _alone: parking_lot::MutexGuard<'static, ()>,
}

impl Bench {
    fn new(mode: WriteMode, files: &[(&str, &[u8])]) -> Self {
        static TURN: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let (_alone, (folder, mirror)) = (TURN.lock(), mirror_of_folder(mode));
        files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(FILES).join(name), bytes).unwrap());
        let projfs = Projfs::start_with(&STAND_IN, mirror.clone(), None).unwrap();
        // The real ProjFS would have asked for these folders as they were made.
        let rows = ["Sales", "Sales/Files", "Sales/Tables"].map(|key| (key.into(), Some(Laid::Dir { whole: false })));
        projfs.projection.intake.ledger.write(rows.into()).unwrap();
        Self { projfs, mirror, folder, _alone }
    }

    fn place(&self, name: &str) -> HRESULT {
        // SAFETY: here and in each callback below, all that the arguments point to outlives the call.
        call(name, |callbacks, data| unsafe { callbacks.GetPlaceholderInfoCallback.unwrap()(data) })
    }

    fn placeholder(&self, name: &str) -> Option<PRJ_PLACEHOLDER_INFO> {
        RECORD.lock().placeholders.get(&format!("Sales/Files/{name}")).copied()
    }

    fn read(&self, name: &str, stream: GUID) -> HRESULT {
        let mut info = self.placeholder(name).unwrap();
        call(name, |callbacks, data| {
            (data.VersionInfo, data.DataStreamId) = (&raw mut info.VersionInfo, stream);
            // SAFETY: as in `place`.
            unsafe { callbacks.GetFileDataCallback.unwrap()(data, 0, info.FileBasicInfo.FileSize as u32) }
        })
    }

    fn notify(&self, name: &str, event: PRJ_NOTIFICATION) -> HRESULT {
        assert_ne!(RECORD.lock().events & event as u32, 0, "ProjFS would not send it");
        // SAFETY: as in `place`.
        call(name, |callbacks, data| unsafe {
            callbacks.NotificationCallback.unwrap()(data, 0, event, null(), null_mut())
        })
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.projfs.stop();
    }
}

/// Makes a callback for a name in `Files`, in another case, and waits until it completes.
fn call(name: &str, callback: impl FnOnce(PRJ_CALLBACKS, &mut PRJ_CALLBACK_DATA) -> HRESULT) -> HRESULT {
    static COMMANDS: AtomicI32 = AtomicI32::new(1);
    let (path, command) =
        (wide(format!(r"SALES\files\{name}").trim_end_matches('\\')), COMMANDS.fetch_add(1, Ordering::Relaxed));
    let (callbacks, instance) = RECORD.lock().callbacks.unwrap();
    let mut data = PRJ_CALLBACK_DATA {
        CommandId: command,
        FilePathName: path.as_ptr(),
        InstanceContext: std::ptr::with_exposed_provenance_mut(instance),
        ..Default::default()
    };
    let status = callback(callbacks, &mut data);
    // They are valid only during the callback.
    drop(path);
    if status != failure(ERROR_IO_PENDING) {
        return status;
    }
    let mut record = RECORD.lock();
    COMPLETION.wait_while_for(&mut record, |record| !record.completed.contains_key(&command), Duration::from_secs(60));
    record.completed[&command]
}

#[test]
fn a_folder_is_listed_a_buffer_at_a_time() {
    let _bench = Bench::new(WriteMode::Sandbox, &[("b.csv", b""), ("Größe 🦀.csv", b""), ("A.txt", b"")]);
    let next = |flags, pattern: Option<&str>, room| {
        let (mut page, pattern) = (Page { room, names: Vec::new() }, pattern.map(wide));
        let status = call("", |callbacks, data| {
            data.Flags = flags;
            let pattern = pattern.as_ref().map_or(null(), Vec::as_ptr);
            // SAFETY: as in `Bench::place`.
            unsafe { callbacks.GetDirectoryEnumerationCallback.unwrap()(data, &ID, pattern, (&raw mut page).cast()) }
        });
        (status, page.names.join(", "))
    };
    // SAFETY: as in `Bench::place`.
    let started =
        call("", |callbacks, data| unsafe { callbacks.StartDirectoryEnumerationCallback.unwrap()(data, &ID) });
    assert_eq!(started, S_OK);
    assert_eq!(next(0, None, 0), (failure(ERROR_INSUFFICIENT_BUFFER), String::new()));
    assert_eq!(next(0, None, 2), (S_OK, "A.txt, b.csv".into()));
    assert_eq!([next(0, None, 2), next(0, None, 2)], [(S_OK, "Größe 🦀.csv".into()), (S_OK, String::new())]);
    assert_eq!(next(PRJ_CB_DATA_FLAG_ENUM_RESTART_SCAN, Some("*.csv"), 9), (S_OK, "b.csv, Größe 🦀.csv".into()));
    // SAFETY: as in `Bench::place`.
    let ended = call("", |callbacks, data| unsafe { callbacks.EndDirectoryEnumerationCallback.unwrap()(data, &ID) });
    assert_eq!(ended, S_OK);
    assert_eq!(next(0, None, 9).0, E_INVALIDARG);

    // SAFETY: as in `Bench::place`.
    let query = |name| call(name, |callbacks, data| unsafe { callbacks.QueryFileNameCallback.unwrap()(data) });
    let absent = failure(ERROR_FILE_NOT_FOUND);
    assert_eq!(["a.TXT", "absent", r"absent\below"].map(query), [S_OK, absent, absent]);
}

#[test]
fn a_placeholder_is_made_filled_and_dropped() {
    let large: Vec<u8> = (0..2_500_001_u32).map(|at| (at % 251) as u8).collect();
    let bench = Bench::new(WriteMode::Sandbox, &[("Large.bin", &large)]);
    let upstream = fs::File::options().write(true).open(bench.folder.path().join(FILES).join("Large.bin")).unwrap();
    upstream.set_modified(std::time::UNIX_EPOCH + Duration::from_secs(1000)).unwrap();
    assert_eq!([bench.place("LARGE.BIN"), bench.place("absent")], [S_OK, failure(ERROR_FILE_NOT_FOUND)]);
    let info = bench.placeholder("Large.bin").unwrap().FileBasicInfo;
    assert_eq!((info.IsDirectory, info.FileSize, info.FileAttributes), (0, 2_500_001, FILE_ATTRIBUTE_NORMAL));
    assert_eq!(info.LastWriteTime, UNIX_EPOCH_TICKS + 1000 * 10_000_000);

    assert_eq!([bench.read("Large.bin", CLOSED_STREAM), bench.read("Large.bin", ID)], [E_HANDLE, S_OK]);
    assert!(RECORD.lock().data == large);
    assert!(RECORD.lock().buffers.is_empty());
    assert_eq!(bench.mirror.take_notices(), [""; 0]);

    let path = bench.mirror.path("Files/Large.bin").unwrap();
    put(&bench.mirror, &path, b"from Spark");
    bench.projfs.changed(&path);
    assert!(bench.placeholder("Large.bin").is_none());
}

#[test]
fn a_version_that_is_gone_is_an_error_with_a_notice() {
    let bench = Bench::new(WriteMode::Sandbox, &[("a", b"old")]);
    assert_eq!(bench.place("a"), S_OK);
    fs::write(bench.folder.path().join(FILES).join("a"), "changed").unwrap();
    assert_eq!(bench.read("a", ID), failure(ERROR_INTERNAL_ERROR));
    assert!(RECORD.lock().data.is_empty());
    assert!(bench.mirror.take_notices().concat().contains("files/a"));
}

#[test]
fn a_cancelled_command_is_not_completed() {
    let bench = Bench::new(WriteMode::Sandbox, &[("a", b"")]);
    let (instance, mut cancelled) = (&bench.projfs.instance, 0);
    // It keeps the work from ending before the cancellation comes.
    let held = instance.provider.placing.write();
    // SAFETY: as in `Bench::place`.
    call("a", |callbacks, data| unsafe {
        assert_eq!(callbacks.GetPlaceholderInfoCallback.unwrap()(data), failure(ERROR_IO_PENDING));
        callbacks.CancelCommandCallback.unwrap()(data);
        cancelled = data.CommandId;
        S_OK
    });
    drop(held);
    // The work holds the instance until it is over.
    while Arc::strong_count(instance) > 1 {
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(!RECORD.lock().completed.contains_key(&cancelled));
}

#[test]
fn a_noticed_file_is_taken_in_unasked() {
    let bench = Bench::new(WriteMode::Writethrough, &[]);
    fs::write(bench.projfs.path().join("Sales/Files/New.txt"), "new").unwrap();
    assert_eq!(bench.notify("New.txt", PRJ_NOTIFICATION_FILE_HANDLE_CLOSED_FILE_MODIFIED), S_OK);
    assert!(bench.projfs.projection.intake.look());
    assert_eq!(fs::read_to_string(bench.folder.path().join(FILES).join("New.txt")).unwrap(), "new");
}

#[test]
fn readonly_refuses_before_the_change() {
    let bench = Bench::new(WriteMode::Readonly, &[("a", b"")]);
    assert_eq!(bench.place("a"), S_OK);
    assert_eq!(bench.placeholder("a").unwrap().FileBasicInfo.FileAttributes, FILE_ATTRIBUTE_READONLY);
    for event in [PRJ_NOTIFICATION_PRE_DELETE, PRJ_NOTIFICATION_PRE_RENAME, PRJ_NOTIFICATION_FILE_PRE_CONVERT_TO_FULL] {
        assert_eq!(bench.notify("A", event), failure(ERROR_ACCESS_DENIED));
    }
}
