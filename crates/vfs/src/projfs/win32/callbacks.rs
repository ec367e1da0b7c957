//! ProjFS's callbacks, turned into calls of the [`Provider`]. Whatever may wait for the network completes later.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lsm_mirror::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Storage::ProjectedFileSystem::*;
use windows_sys::core::{GUID, HRESULT, PCWSTR};

use super::library::{check, failure};
use super::volume::Ntfs;
use crate::projfs::enumeration::Enumeration;
use crate::projfs::folders::is_absence;
use crate::projfs::provider::{Hydration, Intent, Provider};
use crate::projfs::volume::Version;
use crate::windows::wide;

pub(super) const CALLBACKS: PRJ_CALLBACKS = PRJ_CALLBACKS {
    StartDirectoryEnumerationCallback: Some(start_enumeration),
    EndDirectoryEnumerationCallback: Some(end_enumeration),
    GetDirectoryEnumerationCallback: Some(continue_enumeration),
    GetPlaceholderInfoCallback: Some(get_placeholder),
    GetFileDataCallback: Some(get_data),
    // Without it, ProjFS lists the whole folder to learn of one name.
    QueryFileNameCallback: Some(query_name),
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
                let status = outcome.map_or(failure(ERROR_INTERNAL_ERROR), |outcome| {
                    outcome.unwrap_or_else(|error| self.refuse(&error))
                });
                self.instance.volume.complete(self.command, status);
            }
        });
        failure(ERROR_IO_PENDING)
    }

    /// A program gets only a code, so the reason goes to the user as a notice. ProjFS passes on no codes but these.
    fn refuse(&self, error: &Error) -> HRESULT {
        use ErrorKind::*;

        if is_absence(error) {
            return failure(ERROR_FILE_NOT_FOUND);
        }
        self.instance.provider.tell_once(format!("{}: {error}", self.key));
        failure(match error.kind {
            ReadOnly | NotPermitted | Forbidden | SignIn | Invalid | NameTooLong => ERROR_ACCESS_DENIED,
            Offline | Unavailable => ERROR_FILE_SYSTEM_VIRTUALIZATION_UNAVAILABLE,
            _ => ERROR_INTERNAL_ERROR,
        })
    }
}

fn found(is_there: bool) -> HRESULT {
    if is_there { S_OK } else { failure(ERROR_FILE_NOT_FOUND) }
}

/// # Safety
/// `text` must be null or end with NUL.
pub(super) unsafe fn key(text: PCWSTR) -> String {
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
    let filled = enumeration.lock().resume(volume, restart, &pattern, |entry| {
        let (name, info) = (wide(&entry.spelling), volume.basic_info(&entry.node));
        // SAFETY: the name ends with NUL, and the buffer is this callback's.
        match unsafe { (volume.library.PrjFillDirEntryBuffer)(name.as_ptr(), &info, buffer) } {
            status @ ..0 => Err(status),
            _ => Ok(()),
        }
    });
    filled.err().unwrap_or(S_OK)
}

unsafe extern "system" fn query_name(data: *const PRJ_CALLBACK_DATA) -> HRESULT {
    // SAFETY: ProjFS keeps its arguments valid during a callback.
    let call = unsafe { Call::new(data) };
    call.later(|call, _| call.instance.provider.has(&call.key).map(found))
}

unsafe extern "system" fn get_placeholder(data: *const PRJ_CALLBACK_DATA) -> HRESULT {
    // SAFETY: ProjFS keeps its arguments valid during a callback.
    let call = unsafe { Call::new(data) };
    call.later(|call, _| call.instance.provider.place(&call.key).map(found))
}

unsafe extern "system" fn get_data(data: *const PRJ_CALLBACK_DATA, offset: u64, length: u32) -> HRESULT {
    // SAFETY: ProjFS keeps its arguments valid during a callback.
    let (call, stream, reader, info) =
        unsafe { (Call::new(data), (*data).DataStreamId, (*data).TriggeringProcessId, (*data).VersionInfo.as_ref()) };
    let version =
        info.and_then(|info| info.ContentID.first_chunk()).map_or(Version::nil(), |id| Version::from_bytes(*id));
    let wanted =
        Hydration { version, range: offset..offset + u64::from(length), is_ours: reader == std::process::id() };
    call.later(move |call, is_cancelled| {
        let (Instance { provider, volume, .. }, mut refusal) = (&*call.instance, S_OK);
        let hydrated = provider.hydrate(&wanted, is_cancelled, |offset, bytes| {
            refusal = volume.write_data(&stream, offset, bytes).err().unwrap_or(S_OK);
            check(refusal)
        });
        // The reader has closed the file, which is no news to anyone.
        if refusal == E_HANDLE { Ok(refusal) } else { hydrated.map(|()| S_OK) }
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
    _is_dir: u8,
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
            call.instance.provider.notice(&call.key, has_left);
            call.instance.provider.notice(&destination, false);
            return S_OK;
        }
    };
    call.instance.provider.allow(&call.key, intent).map_or_else(|error| call.refuse(&error), |()| S_OK)
}
