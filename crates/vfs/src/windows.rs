//! What the standard library lacks on Windows. None of it needs elevation.

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_ADD_FILE, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, FILE_SHARE_DELETE, FILE_SHARE_READ, FileBasicInfo,
    GetFileInformationByHandle, GetFileInformationByHandleEx,
};
use windows_sys::Win32::System::IO::DeviceIoControl;
use windows_sys::Win32::System::Ioctl::FSCTL_SET_REPARSE_POINT;

/// Windows counts time in ticks of 100 ns from 1601. This is 1970.
pub(crate) const UNIX_EPOCH_TICKS: i64 = 116_444_736_000_000_000;
/// Opens a folder too, and a link in place of its target.
const ITSELF: u32 = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;

/// With the NUL that ends it.
pub(crate) fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

pub(crate) fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(crate) fn is_code(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code as i32)
}

/// A file's number on its volume, and when it last changed, in nanoseconds since 1970.
pub(crate) fn identity(path: &Path) -> io::Result<(u64, i64)> {
    let file = OpenOptions::new().access_mode(FILE_READ_ATTRIBUTES).custom_flags(ITSELF).open(path)?;
    let (mut general, mut basic) = (BY_HANDLE_FILE_INFORMATION::default(), FILE_BASIC_INFO::default());
    // SAFETY: the handle is open, and each buffer is of the type that its call fills.
    unsafe {
        check(GetFileInformationByHandle(file.as_raw_handle(), &mut general))?;
        let size = size_of::<FILE_BASIC_INFO>() as u32;
        check(GetFileInformationByHandleEx(file.as_raw_handle(), FileBasicInfo, (&raw mut basic).cast(), size))?;
    }
    let number = u64::from(general.nFileIndexHigh) << 32 | u64::from(general.nFileIndexLow);
    Ok((number, (basic.ChangeTime - UNIX_EPOCH_TICKS).saturating_mul(100)))
}

pub(crate) fn has_writer(path: &Path) -> bool {
    let opened = OpenOptions::new().read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE).open(path);
    opened.is_err_and(|error| is_code(&error, ERROR_SHARING_VIOLATION))
}

/// `None` if another process holds it. A folder cannot be locked, but only one may have it open to write.
pub(crate) fn lock_folder(path: &Path) -> io::Result<Option<File>> {
    match OpenOptions::new().access_mode(FILE_ADD_FILE).share_mode(FILE_SHARE_READ).custom_flags(ITSELF).open(path) {
        Err(error) if is_code(&error, ERROR_SHARING_VIOLATION) => Ok(None),
        other => other.map(Some),
    }
}

/// A link to a folder, which unlike a symlink needs no privilege. `target` is absolute.
pub(crate) fn junction(target: &Path, path: &Path) -> io::Result<()> {
    const MOUNT_POINT_TAG: u32 = 0xA000_0003;

    let shown = std::path::absolute(dunce::simplified(target))?.to_string_lossy().into_owned();
    let (native, shown) = (wide(format!(r"\??\{}", shown.trim_start_matches(r"\\?\"))), wide(shown));
    let bytes = |units: usize| u16::try_from(2 * units).map_err(|_| io::Error::from(io::ErrorKind::InvalidFilename));
    // A REPARSE_DATA_BUFFER: the tag, the length of the rest, where the two names are, and the names.
    let mut data = vec![MOUNT_POINT_TAG as u16, (MOUNT_POINT_TAG >> 16) as u16];
    data.extend([bytes(4 + native.len() + shown.len())?, 0]);
    data.extend([0, bytes(native.len() - 1)?, bytes(native.len())?, bytes(shown.len() - 1)?]);
    data.extend(native.into_iter().chain(shown));

    fs::create_dir(path)?;
    let linked = OpenOptions::new().write(true).custom_flags(ITSELF).open(path).and_then(|folder| {
        let (handle, input, size) = (folder.as_raw_handle(), data.as_ptr().cast(), size_of_val(&*data) as u32);
        // SAFETY: the handle is open, `input` has `size` bytes, and this request has no output.
        check(unsafe {
            DeviceIoControl(handle, FSCTL_SET_REPARSE_POINT, input, size, null_mut(), 0, &mut 0, null_mut())
        })
    });
    linked.map_err(|error| {
        let _ = fs::remove_dir(path);
        io::Error::new(error.kind(), format!("cannot make the junction {}, which needs NTFS: {error}", path.display()))
    })
}
