//! ProjFS's library, loaded at run time: where the feature is off it is absent, and `lsm-mount` must still start.

use std::ffi::c_void;
use std::sync::LazyLock;

use lsm_mirror::{ErrorKind, Result};
use windows_sys::Win32::Storage::ProjectedFileSystem::{
    PRJ_CALLBACKS, PRJ_COMPLETE_COMMAND_EXTENDED_PARAMETERS, PRJ_DIR_ENTRY_BUFFER_HANDLE, PRJ_FILE_BASIC_INFO,
    PRJ_NAMESPACE_VIRTUALIZATION_CONTEXT as Context, PRJ_PLACEHOLDER_INFO, PRJ_PLACEHOLDER_VERSION_INFO,
    PRJ_STARTVIRTUALIZING_OPTIONS,
};
use windows_sys::Win32::System::LibraryLoader::{GetProcAddress, LOAD_LIBRARY_SEARCH_SYSTEM32, LoadLibraryExW};
use windows_sys::core::{GUID, HRESULT, PCWSTR};

use crate::windows::wide;

pub(super) const FEATURE_IS_OFF: &str = "Windows's Projected File System is off, so files are copied whole; to turn it \
    on, run once as administrator in PowerShell: Enable-WindowsOptionalFeature -Online -FeatureName Client-ProjFS -NoRestart";

macro_rules! library {
    ($($name:ident($($argument:ty),*) $(-> $output:ty)?;)*) => {
        #[expect(non_snake_case, reason = "Microsoft's names")]
        pub(super) struct Library {
            $(pub $name: unsafe extern "system" fn($($argument),*) $(-> $output)?,)*
        }

        fn load() -> Option<Library> {
            // SAFETY: the name ends with NUL. The library comes only from System32, and is never unloaded.
            let module = unsafe {
                LoadLibraryExW(wide("ProjectedFSLib.dll").as_ptr(), std::ptr::null_mut(), LOAD_LIBRARY_SEARCH_SYSTEM32)
            };
            if module.is_null() {
                return None;
            }
            Some(Library {
                // SAFETY: the name ends with NUL, and the signature is the one that Microsoft declares.
                $($name: unsafe {
                    let found = GetProcAddress(module, concat!(stringify!($name), "\0").as_ptr())?;
                    type Function = unsafe extern "system" fn($($argument),*) $(-> $output)?;
                    std::mem::transmute::<unsafe extern "system" fn() -> isize, Function>(found)
                },)*
            })
        }

        /// Never called. It compiles only if each signature is that of `windows-sys`.
        const _: fn() -> Library = || Library {
            $($name: windows_sys::Win32::Storage::ProjectedFileSystem::$name,)*
        };
    };
}

library! {
    PrjAllocateAlignedBuffer(Context, usize) -> *mut c_void;
    PrjCompleteCommand(Context, i32, HRESULT, *const PRJ_COMPLETE_COMMAND_EXTENDED_PARAMETERS) -> HRESULT;
    PrjDeleteFile(Context, PCWSTR, i32, *mut i32) -> HRESULT;
    PrjFileNameCompare(PCWSTR, PCWSTR) -> i32;
    PrjFileNameMatch(PCWSTR, PCWSTR) -> u8;
    PrjFillDirEntryBuffer(PCWSTR, *const PRJ_FILE_BASIC_INFO, PRJ_DIR_ENTRY_BUFFER_HANDLE) -> HRESULT;
    PrjFreeAlignedBuffer(*const c_void);
    PrjGetOnDiskFileState(PCWSTR, *mut i32) -> HRESULT;
    PrjMarkDirectoryAsPlaceholder(PCWSTR, PCWSTR, *const PRJ_PLACEHOLDER_VERSION_INFO, *const GUID) -> HRESULT;
    PrjStartVirtualizing(PCWSTR, *const PRJ_CALLBACKS, *const c_void, *const PRJ_STARTVIRTUALIZING_OPTIONS, *mut Context) -> HRESULT;
    PrjStopVirtualizing(Context);
    PrjWriteFileData(Context, *const GUID, *const c_void, u64, u32) -> HRESULT;
    PrjWritePlaceholderInfo(Context, PCWSTR, *const PRJ_PLACEHOLDER_INFO, u32) -> HRESULT;
}

pub(super) fn library() -> Result<&'static Library> {
    static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(load);
    LIBRARY.as_ref().ok_or_else(|| ErrorKind::Unavailable.because(FEATURE_IS_OFF))
}

/// A Win32 error code as ProjFS takes it.
pub(super) const fn failure(code: u32) -> HRESULT {
    (0x8007_0000 | code) as HRESULT
}

pub(super) fn check(status: HRESULT) -> Result<()> {
    if status < 0 { Err(std::io::Error::from_raw_os_error(status).into()) } else { Ok(()) }
}
