//! Functions with the signatures of ProjFS's, which record what they are given. This is no ProjFS: nothing watches the
//! disk, and the tests make the callbacks. It only lets our side of the boundary run where the real one cannot.

use std::alloc::Layout;
use std::collections::HashMap;
use std::ffi::c_void;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::LazyLock;

use parking_lot::{Condvar, Mutex};
use windows_sys::Win32::Foundation::{E_HANDLE, E_INVALIDARG, ERROR_INSUFFICIENT_BUFFER, S_OK};
use windows_sys::Win32::Storage::ProjectedFileSystem::{PRJ_NAMESPACE_VIRTUALIZATION_CONTEXT as Context, *};
use windows_sys::core::{GUID, HRESULT, PCWSTR};

use super::callbacks::key;
use super::library::{Library, failure};

const SECTOR: usize = 4096;
/// A stream whose reader has closed the file.
pub(super) const CLOSED_STREAM: GUID = GUID::from_u128(1);

pub(super) static STAND_IN: Library = Library {
    PrjAllocateAlignedBuffer: allocate,
    PrjCompleteCommand: complete,
    PrjDeleteFile: delete,
    PrjFileNameCompare: compare,
    PrjFileNameMatch: matches,
    PrjFillDirEntryBuffer: fill,
    PrjFreeAlignedBuffer: free,
    PrjGetOnDiskFileState: state,
    PrjMarkDirectoryAsPlaceholder: mark,
    PrjStartVirtualizing: start,
    PrjStopVirtualizing: stop,
    PrjWriteFileData: write_data,
    PrjWritePlaceholderInfo: write_placeholder,
};

#[derive(Default)]
pub(super) struct Record {
    pub root: PathBuf,
    /// With the instance's address, while it runs.
    pub callbacks: Option<(PRJ_CALLBACKS, usize)>,
    pub events: u32,
    pub completed: HashMap<i32, HRESULT>,
    /// By key.
    pub placeholders: HashMap<String, PRJ_PLACEHOLDER_INFO>,
    pub data: Vec<u8>,
    pub buffers: HashMap<usize, Layout>,
}

/// One for the process, since ProjFS's functions have no other state to go by.
pub(super) static RECORD: LazyLock<Mutex<Record>> = LazyLock::new(Mutex::default);
pub(super) static COMPLETION: Condvar = Condvar::new();

/// What an enumeration's buffer handle points to.
pub(super) struct Page {
    pub room: usize,
    pub names: Vec<String>,
}

/// Every function here is called as Microsoft's is, with texts that end with NUL and pointers that are valid.
fn text(text: PCWSTR) -> String {
    // SAFETY: as above.
    unsafe { key(text) }
}

fn value<T: Copy>(pointer: *const T) -> T {
    // SAFETY: as for `text`.
    unsafe { *pointer }
}

extern "system" fn mark(root: PCWSTR, dir: PCWSTR, _: *const PRJ_PLACEHOLDER_VERSION_INFO, _: *const GUID) -> HRESULT {
    if PathBuf::from(text(if dir.is_null() { root } else { dir })).is_dir() { S_OK } else { E_INVALIDARG }
}

extern "system" fn start(
    root: PCWSTR,
    callbacks: *const PRJ_CALLBACKS,
    instance: *const c_void,
    options: *const PRJ_STARTVIRTUALIZING_OPTIONS,
    _: *mut Context,
) -> HRESULT {
    let mapping = value(value(options).NotificationMappings);
    assert_eq!((value(options).NotificationMappingsCount, &*text(mapping.NotificationRoot)), (1, ""));
    let callbacks = Some((value(callbacks), instance.expose_provenance()));
    *RECORD.lock() =
        Record { root: text(root).into(), callbacks, events: mapping.NotificationBitMask, ..Record::default() };
    S_OK
}

extern "system" fn stop(_: Context) {
    RECORD.lock().callbacks = None;
}

extern "system" fn complete(
    _: Context,
    command: i32,
    status: HRESULT,
    _: *const PRJ_COMPLETE_COMMAND_EXTENDED_PARAMETERS,
) -> HRESULT {
    assert!(RECORD.lock().completed.insert(command, status).is_none());
    COMPLETION.notify_all();
    S_OK
}

extern "system" fn write_placeholder(_: Context, key: PCWSTR, info: *const PRJ_PLACEHOLDER_INFO, size: u32) -> HRESULT {
    assert_eq!(size as usize, size_of::<PRJ_PLACEHOLDER_INFO>());
    let (mut record, basic) = (RECORD.lock(), value(info).FileBasicInfo);
    let path = record.root.join(text(key));
    let made = if basic.IsDirectory != 0 {
        fs::create_dir(path)
    } else {
        File::create_new(path).and_then(|file| file.set_len(basic.FileSize as u64))
    };
    record.placeholders.insert(text(key), value(info));
    made.map_or(E_INVALIDARG, |()| S_OK)
}

extern "system" fn delete(_: Context, key: PCWSTR, _: i32, _: *mut i32) -> HRESULT {
    let mut record = RECORD.lock();
    let path = record.root.join(text(key));
    record.placeholders.remove(&text(key));
    fs::remove_file(&path).or_else(|_| fs::remove_dir(&path)).map_or(E_INVALIDARG, |()| S_OK)
}

extern "system" fn state(path: PCWSTR, state: *mut i32) -> HRESULT {
    let is_placeholder = RECORD.lock().placeholders.keys().any(|key| text(path).ends_with(&format!("/{key}")));
    // SAFETY: as for `text`.
    unsafe { *state = if is_placeholder { PRJ_FILE_STATE_PLACEHOLDER } else { PRJ_FILE_STATE_FULL } };
    S_OK
}

extern "system" fn allocate(_: Context, size: usize) -> *mut c_void {
    let layout = Layout::from_size_align(size.max(1), SECTOR).unwrap();
    // SAFETY: the size is not zero.
    let buffer = unsafe { std::alloc::alloc(layout) };
    RECORD.lock().buffers.insert(buffer.addr(), layout);
    buffer.cast()
}

extern "system" fn free(buffer: *const c_void) {
    let layout = RECORD.lock().buffers.remove(&buffer.addr()).unwrap();
    // SAFETY: `allocate` made it with this layout.
    unsafe { std::alloc::dealloc(buffer.cast_mut().cast(), layout) };
}

extern "system" fn write_data(_: Context, stream: *const GUID, bytes: *const c_void, at: u64, size: u32) -> HRESULT {
    let mut record = RECORD.lock();
    if value(stream).data4 == CLOSED_STREAM.data4 {
        return E_HANDLE;
    }
    assert!(record.buffers[&bytes.addr()].size() >= size as usize);
    assert_eq!((at as usize % SECTOR, at as usize), (0, record.data.len()));
    // SAFETY: the buffer is live, and at least that long.
    record.data.extend(unsafe { std::slice::from_raw_parts(bytes.cast::<u8>(), size as usize) });
    S_OK
}

extern "system" fn fill(name: PCWSTR, _: *const PRJ_FILE_BASIC_INFO, page: PRJ_DIR_ENTRY_BUFFER_HANDLE) -> HRESULT {
    // SAFETY: the tests give a `Page` as the handle.
    let page = unsafe { &mut *page.cast::<Page>() };
    if page.names.len() == page.room {
        return failure(ERROR_INSUFFICIENT_BUFFER);
    }
    page.names.push(text(name));
    S_OK
}

extern "system" fn compare(a: PCWSTR, b: PCWSTR) -> i32 {
    text(a).to_uppercase().cmp(&text(b).to_uppercase()) as i32
}

extern "system" fn matches(name: PCWSTR, pattern: PCWSTR) -> u8 {
    text(pattern).strip_prefix('*').map_or(compare(name, pattern) == 0, |ending| text(name).ends_with(ending)).into()
}
