//! Child processes that a terminal does not reach, and that end with all that they started.

use std::io;
use std::process::{Child, Command};

/// Keeps a terminal's Ctrl-C, and its closing, from the process that `command` starts.
#[cfg(unix)]
pub fn set_apart(command: &mut Command) {
    std::os::unix::process::CommandExt::process_group(command, 0);
}

/// Keeps a terminal's Ctrl-C, and its closing, from the process that `command` starts.
#[cfg(windows)]
pub fn set_apart(command: &mut Command) {
    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
    use windows_sys::Win32::System::Console::{GetStdHandle, STD_ERROR_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE};
    use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW};

    // Else the child holds our own pipes open, whichever it is given, and whoever reads them waits for it too.
    for stream in [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE] {
        // SAFETY: neither call takes a pointer, and both only fail if the stream is absent.
        unsafe { SetHandleInformation(GetStdHandle(stream), HANDLE_FLAG_INHERIT, 0) };
    }
    std::os::windows::process::CommandExt::creation_flags(command, CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW);
}

/// A child that was [set apart](set_apart), with all that it starts.
#[cfg(unix)]
pub struct Family(libc::pid_t);

#[cfg(unix)]
impl Family {
    pub fn of(leader: &Child) -> io::Result<Self> {
        Ok(Self(leader.id() as libc::pid_t))
    }

    pub fn kill(&self) {
        // SAFETY: `killpg` takes no pointers, and the group is the one made for this child.
        unsafe { libc::killpg(self.0, libc::SIGKILL) };
    }
}

/// A child with all that it starts, as a job. Windows ends it when this process ends, however that happens.
#[cfg(windows)]
pub struct Family(std::os::windows::io::OwnedHandle);

#[cfg(windows)]
impl Family {
    pub fn of(leader: &Child) -> io::Result<Self> {
        use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};

        use windows_sys::Win32::System::JobObjects::{
            AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
            JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation, SetInformationJobObject,
        };

        use crate::windows::check;

        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the new handle is ours alone, `limits` is what its class takes, and the child's handle is open.
        unsafe {
            let job = HandleOrNull::from_raw_handle(CreateJobObjectW(std::ptr::null(), std::ptr::null()));
            let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
            check(SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size))?;
            check(AssignProcessToJobObject(job.as_raw_handle(), leader.as_raw_handle()))?;
            Ok(Self(job))
        }
    }

    pub fn kill(&self) {
        let job = std::os::windows::io::AsRawHandle::as_raw_handle(&self.0);
        // SAFETY: the handle is an open job's.
        unsafe { windows_sys::Win32::System::JobObjects::TerminateJobObject(job, 1) };
    }
}
