//! [`Volume`] on the real ProjFS and NTFS.

use std::cmp::Ordering;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::time::SystemTime;

use lsm_mirror::windows_names::is_forbidden;
use lsm_mirror::{Error, ErrorKind, Node, Result};
use parking_lot::RecursiveRwLock;
use windows_sys::Win32::Foundation::{
    E_OUTOFMEMORY, ERROR_NO_MORE_FILES, ERROR_REPARSE_POINT_ENCOUNTERED, INVALID_HANDLE_VALUE,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_DIRECTORY, FILE_ATTRIBUTE_NORMAL, FILE_ATTRIBUTE_READONLY, FIND_FIRST_EX_ON_DISK_ENTRIES_ONLY,
    FindClose, FindExInfoBasic, FindExSearchNameMatch, FindFirstFileExW, FindNextFileW, WIN32_FIND_DATAW,
};
use windows_sys::Win32::Storage::ProjectedFileSystem::*;
use windows_sys::core::{GUID, HRESULT};

use super::library::{Library, check, failure};
use crate::intake::ledger::Real;
use crate::projfs::folders::split;
use crate::projfs::volume::{Form, Version, Volume};
use crate::windows::{self, UNIX_EPOCH_TICKS, is_code, wide};

pub(super) struct Ntfs {
    pub library: &'static Library,
    root: PathBuf,
    /// With the prefix that lifts the limit of 260 characters.
    long_root: PathBuf,
    id: GUID,
    is_readonly: bool,
    /// ProjFS's handle, while it runs. Each call holds the lock, so that none outlasts it.
    context: RecursiveRwLock<Option<usize>>,
}

impl Ntfs {
    /// Makes `root` a virtualization root, unless it is one.
    pub fn prepare(library: &'static Library, root: &Path, is_readonly: bool) -> Result<Self> {
        // A root's id must never change, so it is kept beside it. The file also says that the root was marked.
        let id_file = root.with_extension("id");
        let known = fs::read(&id_file)
            .ok()
            .filter(|_| root.is_dir())
            .and_then(|json| serde_json::from_slice(&json).ok())
            .map(uuid::Uuid::from_bytes);
        let id = known.unwrap_or_else(uuid::Uuid::new_v4);
        if known.is_none() {
            // One that was marked without its id being stored never ran, so it is empty.
            let _ = fs::remove_dir(root);
            fs::create_dir_all(root)?;
            let (path, guid) = (wide(root), GUID::from_u128(id.as_u128()));
            // SAFETY: the path ends with NUL, and the two that are null are optional.
            check(unsafe { (library.PrjMarkDirectoryAsPlaceholder)(path.as_ptr(), null(), null(), &guid) })?;
            lsm_mirror::sandbox::write_json(&id_file, id.as_bytes())?;
        }
        let long_root = root.with_file_name("").canonicalize()?.join(root.file_name().unwrap_or_default());
        Ok(Self {
            library,
            root: root.into(),
            long_root,
            id: GUID::from_u128(id.as_u128()),
            is_readonly,
            context: None.into(),
        })
    }

    /// # Safety
    /// `instance` must be what `callbacks` expect, until [`stop`](Self::stop) returns.
    pub unsafe fn start(
        &self,
        callbacks: &PRJ_CALLBACKS,
        events: u32,
        instance: *const std::ffi::c_void,
    ) -> Result<()> {
        let (root, everywhere) = (wide(&self.root), wide(""));
        let mut mapping =
            PRJ_NOTIFICATION_MAPPING { NotificationBitMask: events, NotificationRoot: everywhere.as_ptr() };
        // No cache of absent names: the mirror has its own, which knows when it is out of date.
        let options = PRJ_STARTVIRTUALIZING_OPTIONS {
            NotificationMappings: &mut mapping,
            NotificationMappingsCount: 1,
            ..Default::default()
        };
        // Work that the first callbacks begin waits on this lock for the handle.
        let (mut running, mut context) = (self.context.write(), null_mut());
        // SAFETY: all that the pointers lead to outlives the call, and the caller answers for `instance`.
        check(unsafe {
            (self.library.PrjStartVirtualizing)(root.as_ptr(), callbacks, instance, &options, &mut context)
        })?;
        *running = Some(context.expose_provenance());
        Ok(())
    }

    pub fn stop(&self) {
        let context = self.context.write().take();
        if let Some(context) = context {
            // SAFETY: the handle is live, and nothing else can reach it any more.
            unsafe { (self.library.PrjStopVirtualizing)(std::ptr::with_exposed_provenance_mut(context)) };
        }
    }

    pub fn complete(&self, command: i32, status: HRESULT) {
        // SAFETY: the handle is live, and these commands take no extended parameters. One that was cancelled fails.
        let _ = self.call(|context| unsafe { (self.library.PrjCompleteCommand)(context, command, status, null()) });
    }

    /// Fails with ProjFS's own code, which may go back to it.
    pub fn write_data(&self, stream: &GUID, offset: u64, bytes: &[u8]) -> Result<(), HRESULT> {
        let mut status = E_OUTOFMEMORY;
        // SAFETY: the handle is live, and the buffer is used only between its allocation and its release.
        let written = self.call(|context| unsafe {
            let buffer = (self.library.PrjAllocateAlignedBuffer)(context, bytes.len());
            if !buffer.is_null() {
                buffer.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                status = (self.library.PrjWriteFileData)(context, stream, buffer, offset, bytes.len() as u32);
                (self.library.PrjFreeAlignedBuffer)(buffer);
            }
            status
        });
        written.map_err(|_| status)
    }

    pub fn basic_info(&self, node: &Node) -> PRJ_FILE_BASIC_INFO {
        let attributes = node.attributes();
        let since_1970 = attributes.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let time = UNIX_EPOCH_TICKS + (since_1970.as_nanos() / 100) as i64;
        PRJ_FILE_BASIC_INFO {
            IsDirectory: node.is_dir().into(),
            FileSize: attributes.size as i64,
            CreationTime: time,
            LastAccessTime: time,
            LastWriteTime: time,
            ChangeTime: time,
            FileAttributes: match node {
                Node::Dir(_) => FILE_ATTRIBUTE_DIRECTORY,
                _ if self.is_readonly => FILE_ATTRIBUTE_READONLY,
                _ => FILE_ATTRIBUTE_NORMAL,
            },
        }
    }

    fn call(&self, work: impl FnOnce(PRJ_NAMESPACE_VIRTUALIZATION_CONTEXT) -> HRESULT) -> Result<()> {
        // Recursive, since one call may wait for a callback that makes another.
        let running = self.context.read();
        let context = running.ok_or_else(|| ErrorKind::Unavailable.because("ProjFS has been stopped"))?;
        check(work(std::ptr::with_exposed_provenance_mut(context)))
    }

    fn delete(&self, key: &str, allowed: PRJ_UPDATE_TYPES) -> Result<()> {
        let path = relative(key);
        // SAFETY: the handle is live, the path ends with NUL, and the cause is optional.
        self.call(|context| unsafe { (self.library.PrjDeleteFile)(context, path.as_ptr(), allowed, null_mut()) })
    }

    fn path(&self, key: &str) -> PathBuf {
        let mut path = self.long_root.clone();
        path.extend(key.split('/').filter(|name| !name.is_empty()));
        path
    }

    fn state(&self, key: &str) -> Result<PRJ_FILE_STATE> {
        let (path, mut state) = (wide(self.path(key)), 0);
        // SAFETY: the path ends with NUL.
        check(unsafe { (self.library.PrjGetOnDiskFileState)(path.as_ptr(), &mut state) }).map(|()| state)
    }
}

impl Volume for Ntfs {
    fn look(&self, key: &str) -> Result<(Real, Form)> {
        // Once ProjFS has stopped, tombstones look like files.
        self.call(|_| 0)?;
        let (path, name) = (self.path(key), split(key).1);
        if key.is_empty() {
            return Ok((Real::Dir, Form::Dirty));
        }
        let is_there = || Ok::<_, Error>(!is_forbidden(name) && on_disk(&path)?.iter().any(|own| own == name));
        if !is_there()? {
            return Ok((Real::Nothing, Form::Placeholder));
        }
        let real = Real::at(&path)?;
        let form = match real {
            Real::Nothing | Real::Special => Form::Full,
            _ => match self.state(key) {
                Ok(state) if state & PRJ_FILE_STATE_FULL != 0 => Form::Full,
                Ok(state) if state & PRJ_FILE_STATE_DIRTY_PLACEHOLDER != 0 => Form::Dirty,
                Ok(_) => Form::Placeholder,
                Err(_) if !is_there()? => return Ok((Real::Nothing, Form::Placeholder)),
                Err(error) => return Err(error.context(key)),
            },
        };
        Ok((real, form))
    }

    fn names(&self, key: &str) -> Result<Vec<String>> {
        on_disk(&self.path(key).join("*"))
    }

    fn is_tombstone(&self, key: &str) -> bool {
        self.state(key).is_ok_and(|state| state & PRJ_FILE_STATE_TOMBSTONE != 0)
    }

    fn has_writer(&self, key: &str) -> bool {
        windows::has_writer(&self.path(key))
    }

    fn open(&self, key: &str) -> Result<Option<File>> {
        // Reading one byte fetches them all.
        match File::open(self.path(key)).and_then(|mut file| file.read(&mut [0]).map(|_| file)) {
            Ok(file) => Ok(Some(file)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::from(error).context(key)),
        }
    }

    fn write_placeholder(&self, key: &str, node: &Node, version: Version) -> Result<()> {
        let mut info = PRJ_PLACEHOLDER_INFO { FileBasicInfo: self.basic_info(node), ..Default::default() };
        info.VersionInfo.ContentID[..size_of::<Version>()].copy_from_slice(version.as_bytes());
        let (path, size) = (relative(key), size_of_val(&info) as u32);
        // SAFETY: the handle is live, the path ends with NUL, and `info` has `size` bytes.
        self.call(|context| unsafe { (self.library.PrjWritePlaceholderInfo)(context, path.as_ptr(), &info, size) })
    }

    fn forget(&self, key: &str, form: Form) -> Result<()> {
        let allowed = match form {
            Form::Placeholder => PRJ_UPDATE_NONE,
            Form::Dirty => PRJ_UPDATE_ALLOW_DIRTY_METADATA,
            Form::Full => PRJ_UPDATE_ALLOW_DIRTY_METADATA | PRJ_UPDATE_ALLOW_DIRTY_DATA,
        };
        self.delete(key, allowed | PRJ_UPDATE_ALLOW_READ_ONLY)
    }

    fn forget_tombstone(&self, key: &str) -> Result<()> {
        self.delete(key, PRJ_UPDATE_ALLOW_TOMBSTONE)
    }

    fn project_into(&self, key: &str) -> Result<()> {
        let (root, path) = (wide(&self.root), wide(self.root.join(key.replace('/', "\\"))));
        let version = PRJ_PLACEHOLDER_VERSION_INFO::default();
        // SAFETY: both paths end with NUL.
        let status =
            unsafe { (self.library.PrjMarkDirectoryAsPlaceholder)(root.as_ptr(), path.as_ptr(), &version, &self.id) };
        // It is one already.
        if status == failure(ERROR_REPARSE_POINT_ENCOUNTERED) { Ok(()) } else { check(status) }
    }

    fn compare(&self, a: &str, b: &str) -> Ordering {
        // SAFETY: both end with NUL.
        unsafe { (self.library.PrjFileNameCompare)(wide(a).as_ptr(), wide(b).as_ptr()) }.cmp(&0)
    }

    fn matches(&self, name: &str, pattern: &str) -> bool {
        // SAFETY: both end with NUL.
        unsafe { (self.library.PrjFileNameMatch)(wide(name).as_ptr(), wide(pattern).as_ptr()) != 0 }
    }
}

fn relative(key: &str) -> Vec<u16> {
    wide(key.replace('/', "\\"))
}

/// The names that match `pattern`, without those that are only projected.
fn on_disk(pattern: &Path) -> Result<Vec<String>> {
    let (text, mut found, mut names) = (wide(pattern), WIN32_FIND_DATAW::default(), Vec::new());
    let only = FIND_FIRST_EX_ON_DISK_ENTRIES_ONLY;
    // SAFETY: the pattern ends with NUL, `found` is what this level fills, and the search is closed once, at the end.
    let error = unsafe {
        let search = FindFirstFileExW(
            text.as_ptr(),
            FindExInfoBasic,
            (&raw mut found).cast(),
            FindExSearchNameMatch,
            null(),
            only,
        );
        let mut has_more = search != INVALID_HANDLE_VALUE;
        while has_more {
            let name = found.cFileName.split(|&unit| unit == 0).next().unwrap_or_default();
            names.extend(String::from_utf16(name).ok().filter(|name| name != "." && name != ".."));
            has_more = FindNextFileW(search, &mut found) != 0;
        }
        let error = io::Error::last_os_error();
        if search != INVALID_HANDLE_VALUE {
            FindClose(search);
        }
        error
    };
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Ok(names),
        _ if is_code(&error, ERROR_NO_MORE_FILES) => Ok(names),
        _ => Err(Error::from(error).context(pattern.display())),
    }
}
