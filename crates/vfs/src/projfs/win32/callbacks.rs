//! ProjFS's callbacks, turned into calls of the [`Provider`]. Whatever may wait for the network completes later.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lsm_mirror::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Storage::ProjectedFileSystem::*;
use windows_sys::core::{GUID, HRESULT, PCWSTR};

use super::library::failure;
use super::volume::Ntfs;
use crate::projfs::folders::Enumeration;
use crate::projfs::provider::{Intent, Provider};
use crate::projfs::volume::Version;
use crate::windows::wide;

pub(super) const CALLBACKS: PRJ_CALLBACKS = PRJ_CALLBACKS {
    StartDirectoryEnumerationCallback: Some(start_enumeration),
    EndDirectoryEnumerationCallback: Some(end_enumeration),
    GetDirectoryEnumerationCallback: Some(continue_enumeration),
    GetPlaceholderInfoCallback: Some(get_placeholder),
    GetFileDataCallback: Some(get_data),
    QueryFileNameCallback: None,
    NotificationCallback: Some(notify),
    CancelCommandCallback: Some(cancel),
};

pub(super) const EVENTS: PRJ_NOTIFY_TYPES = PRJ_NOTIFY_PRE_DELETE
    | PRJ_NOTIFY_PRE_RENAME
    | PRJ_NOTIFY_FILE_PRE_CONVERT_TO_FULL
    | PRJ_NOTIFY_NEW_FILE_CREATED
    | PRJ_NOTIFY_FILE_OVERWRITTEN
    | PRJ_NOTIFY_FILE_RENAMED
    | PRJ_NOTIFY_HARDLINK_CREATED
    | PRJ_NOTIFY_FILE_HANDLE_CLOSED_FILE_MODIFIED
    | PRJ_NOTIFY_FILE_HANDLE_CLOSED_FILE_DELETED;

/// What every callback is given, as an `Arc`.
pub(super) struct Instance {
    pub volume: Arc<Ntfs>,
    pub provider: Arc<Provider>,
    pub workers: tokio::runtime::Handle,
    pub enumerations: Mutex<HashMap<[u8; 16], Arc<Mutex<Enumeration>>>>,
    /// Whether each unfinished command was cancelled.
    pub pending: Mutex<HashMap<i32, Arc<AtomicBool>>>,
}

/// A callback's data, copied so that it outlasts the callback.
struct Call {
    instance: Arc<Instance>,
    command: i32,
    key: String,
}

impl Call {
    /// # Safety
    /// `data` must be that of a callback which is running.
    unsafe fn new(data: *const PRJ_CALLBACK_DATA) -> Self {
        // SAFETY: the context is the `Arc` that was given at the start, which is kept until ProjFS has stopped.
        unsafe {
            let instance = (*data).InstanceContext.cast_const().cast::<Instance>();
            Arc::increment_strong_count(instance);
            Self { instance: Arc::from_raw(instance), command: (*data).CommandId, key: key((*data).FilePathName) }
        }
    }

    fn later(self, work: impl FnOnce(&Self, &AtomicBool) -> Result<HRESULT> + Send + 'static) -> HRESULT {
        let is_cancelled = Arc::<AtomicBool>::default();
        self.instance.pending.lock().insert(self.command, is_cancelled.clone());
        self.instance.workers.clone().spawn_blocking(move || {
            // A panic must not leave the program waiting.
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&self, &is_cancelled)));
            self.instance.pending.lock().remove(&self.command);
            if !is_cancelled.load(Ordering::Relaxed) {
                let status = outcome.map_or(E_FAIL, |outcome| outcome.unwrap_or_else(|error| self.refuse(&error)));
                self.instance.volume.complete(self.command, status);
            }
        });
        failure(ERROR_IO_PENDING)
    }

    /// A program gets only a code, so the reason goes to the user as a notice.
    fn refuse(&self, error: &Error) -> HRESULT {
        if error.kind != ErrorKind::NotFound {
            self.instance.provider.tell_once(format!("{}: {error}", self.key));
        }
        failure(match error.kind {
            ErrorKind::NotFound => ERROR_FILE_NOT_FOUND,
            ErrorKind::NotADirectory => ERROR_PATH_NOT_FOUND,
            ErrorKind::ReadOnly | ErrorKind::NotPermitted | ErrorKind::Forbidden | ErrorKind::SignIn => {
                ERROR_ACCESS_DENIED
            }
            ErrorKind::Invalid | ErrorKind::NameTooLong => ERROR_INVALID_NAME,
            ErrorKind::Stale => ERROR_FILE_INVALID,
            ErrorKind::NoSpace => ERROR_DISK_FULL,
            ErrorKind::Offline | ErrorKind::Unavailable => ERROR_NETWORK_UNREACHABLE,
            _ => ERROR_IO_DEVICE,
        })
    }
}

/// # Safety
/// `text` must be null or end with NUL.
unsafe fn key(text: PCWSTR) -> String {
    // SAFETY: nothing is read past the NUL.
    let units = (0..).map_while(|at| (!text.is_null()).then(|| unsafe { *text.add(at) }).filter(|&unit| unit != 0));
    String::from_utf16_lossy(&units.collect::<Vec<_>>()).replace('\\', "/")
}

unsafe extern "system" fn start_enumeration(data: *const PRJ_CALLBACK_DATA, id: *const GUID) -> HRESULT {
    // SAFETY: ProjFS keeps its arguments valid during a callback.
    let (call, id) = unsafe { (Call::new(data), *id.cast::<[u8; 16]>()) };
    call.later(move |call, is_cancelled| {
        let enumeration = call.instance.provider.enumerate(&call.key)?;
        // One that was cancelled is never ended.
        if !is_cancelled.load(Ordering::Relaxed) {
            call.instance.enumerations.lock().insert(id, Arc::new(enumeration.into()));
        }
        Ok(S_OK)
    })
}

unsafe extern "system" fn end_enumeration(data: *const PRJ_CALLBACK_DATA, id: *const GUID) -> HRESULT {
    // SAFETY: ProjFS keeps its arguments valid during a callback.
    let (call, id) = unsafe { (Call::new(data), *id.cast::<[u8; 16]>()) };
    call.instance.enumerations.lock().remove(&id);
    S_OK
}

unsafe extern "system" fn continue_enumeration(
    data: *const PRJ_CALLBACK_DATA,
    id: *const GUID,
    pattern: PCWSTR,
    buffer: PRJ_DIR_ENTRY_BUFFER_HANDLE,
) -> HRESULT {
    // SAFETY: ProjFS keeps its arguments valid during a callback.
    let (call, flags, id, pattern) = unsafe { (Call::new(data), (*data).Flags, *id.cast::<[u8; 16]>(), key(pattern)) };
    let Some(enumeration) = call.instance.enumerations.lock().get(&id).cloned() else { return E_INVALIDARG };
    let (volume, restart) = (&*call.instance.volume, flags & PRJ_CB_DATA_FLAG_ENUM_RESTART_SCAN != 0);
    let fitted = enumeration.lock().resume(volume, restart, &pattern, |entry| {
        let (name, info) = (wide(&entry.spelling), volume.basic_info(&entry.node));
        // SAFETY: the name ends with NUL, and the buffer is this callback's.
        unsafe { (volume.library.PrjFillDirEntryBuffer)(name.as_ptr(), &info, buffer) >= 0 }
    });
    if fitted { S_OK } else { failure(ERROR_INSUFFICIENT_BUFFER) }
}

unsafe extern "system" fn get_placeholder(data: *const PRJ_CALLBACK_DATA) -> HRESULT {
    // SAFETY: ProjFS keeps its arguments valid during a callback.
    let call = unsafe { Call::new(data) };
    call.later(|call, _| {
        Ok(if call.instance.provider.place(&call.key)? { S_OK } else { failure(ERROR_FILE_NOT_FOUND) })
    })
}

unsafe extern "system" fn get_data(data: *const PRJ_CALLBACK_DATA, offset: u64, length: u32) -> HRESULT {
    // SAFETY: ProjFS keeps its arguments valid during a callback.
    let (call, stream, info) = unsafe { (Call::new(data), (*data).DataStreamId, (*data).VersionInfo.as_ref()) };
    let version =
        info.and_then(|info| info.ContentID.first_chunk()).map_or(Version::nil(), |id| Version::from_bytes(*id));
    call.later(move |call, is_cancelled| {
        let Instance { provider, volume, .. } = &*call.instance;
        let write = |offset, bytes: &[u8]| volume.write_data(&stream, offset, bytes);
        provider.hydrate(version, offset..offset + u64::from(length), is_cancelled, write).map(|()| S_OK)
    })
}

unsafe extern "system" fn cancel(data: *const PRJ_CALLBACK_DATA) {
    // SAFETY: as in `Call::new`. Only these two fields are set for a cancellation.
    let (instance, command) = unsafe { (&*(*data).InstanceContext.cast::<Instance>(), (*data).CommandId) };
    if let Some(is_cancelled) = instance.pending.lock().get(&command) {
        is_cancelled.store(true, Ordering::Relaxed);
    }
}

unsafe extern "system" fn notify(
    data: *const PRJ_CALLBACK_DATA,
    _is_dir: bool,
    event: PRJ_NOTIFICATION,
    destination: PCWSTR,
    _: *mut PRJ_NOTIFICATION_PARAMETERS,
) -> HRESULT {
    // SAFETY: ProjFS keeps its arguments valid during a callback.
    let (call, destination) = unsafe { (Call::new(data), key(destination)) };
    let intent = match event {
        PRJ_NOTIFICATION_PRE_DELETE => Intent::Remove,
        PRJ_NOTIFICATION_PRE_RENAME => Intent::Rename(&destination),
        PRJ_NOTIFICATION_FILE_PRE_CONVERT_TO_FULL => Intent::Write,
        _ => {
            let has_left =
                matches!(event, PRJ_NOTIFICATION_FILE_RENAMED | PRJ_NOTIFICATION_FILE_HANDLE_CLOSED_FILE_DELETED);
            call.instance.provider.noticed((has_left && !call.key.is_empty()).then_some(&call.key));
            return S_OK;
        }
    };
    call.instance.provider.allow(&call.key, intent).map_or_else(|error| call.refuse(&error), |()| S_OK)
}
