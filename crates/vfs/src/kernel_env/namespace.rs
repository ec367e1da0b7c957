//! A private `/lakehouse` for one process tree, without root.
//!
//! `/lakehouse` cannot be made in the real `/`, so the child gets a mount namespace whose root is a tmpfs that
//! holds every real top-level entry and the daemon's mount.

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::ptr::null;

/// Makes `command` start with `mountpoint` at `/lakehouse`. Returns false, and leaves it alone, where the system
/// forbids that. `scratch` becomes an empty folder that the new root is built on.
pub(super) fn give_private_lakehouse(command: &mut Command, mountpoint: &Path, scratch: &Path) -> io::Result<bool> {
    std::fs::create_dir_all(scratch)?;
    let working_dir = command.get_current_dir().map_or_else(std::env::current_dir, std::path::absolute)?;
    let plan = Plan::new(mountpoint, scratch, &working_dir)?;

    // A failure half-way cannot be undone in the child, so a throwaway process tries first.
    let mut trial = Command::new("/bin/sh");
    trial.args(["-c", ":"]).stdin(Stdio::null()).stdout(Stdio::null());
    plan.clone().attach(&mut trial);
    let works = trial.status().inspect_err(|error| tracing::info!("no private mount namespace: {error}")).is_ok();
    if works {
        plan.attach(command);
    }
    Ok(works)
}

/// Every string is made ahead, since a forked child may not allocate.
#[derive(Clone)]
struct Plan {
    uid_map: String,
    gid_map: String,
    new_root: CString,
    entries: Vec<Entry>,
    working_dir: CString,
}

#[derive(Clone)]
struct Entry {
    kind: Kind,
    /// What to bind, or the link's target.
    source: CString,
    place: CString,
}

#[derive(Clone, Copy)]
enum Kind {
    Folder,
    File,
    Symlink,
}

impl Plan {
    fn new(mountpoint: &Path, scratch: &Path, working_dir: &Path) -> io::Result<Self> {
        let entry = |kind, source: &Path, place: PathBuf| -> io::Result<Entry> {
            Ok(Entry { kind, source: c_path(source)?, place: c_path(&place)? })
        };
        let mut entries = vec![entry(Kind::Folder, mountpoint, scratch.join("lakehouse"))?];
        for real in std::fs::read_dir("/")? {
            let real = real?;
            let (kind, place) = (real.file_type()?, scratch.join(real.file_name()));
            if real.file_name() == "lakehouse" {
                continue;
            }
            entries.push(if kind.is_symlink() {
                entry(Kind::Symlink, &real.path().read_link()?, place)?
            } else {
                entry(if kind.is_dir() { Kind::Folder } else { Kind::File }, &real.path(), place)?
            });
        }
        let (uid, gid) = crate::owner();
        Ok(Self {
            uid_map: format!("{uid} {uid} 1"),
            gid_map: format!("{gid} {gid} 1"),
            new_root: c_path(scratch)?,
            entries,
            working_dir: c_path(working_dir)?,
        })
    }

    fn attach(self, command: &mut Command) {
        // SAFETY: `enter` makes only system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || self.enter()) };
    }

    fn enter(&self) -> io::Result<()> {
        // SAFETY: every pointer is null where the call allows it, or a C string that `self` owns or a literal.
        unsafe {
            // Root needs no user namespace, and would lose its rights over others' files in one.
            if libc::unshare(libc::CLONE_NEWNS) != 0 {
                check(libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS))?;
                write_file(c"/proc/self/setgroups", "deny")?;
                write_file(c"/proc/self/uid_map", &self.uid_map)?;
                write_file(c"/proc/self/gid_map", &self.gid_map)?;
            }
            // Mounts made outside still arrive, and none made here gets out.
            check(libc::mount(null(), c"/".as_ptr(), null(), libc::MS_REC | libc::MS_SLAVE, null()))?;
            let (tmpfs, root) = (c"tmpfs".as_ptr(), self.new_root.as_ptr());
            check(libc::mount(tmpfs, root, tmpfs, 0, c"mode=755".as_ptr().cast()))?;
            // Else binding the folder that holds the new root would copy the new root into itself.
            check(libc::mount(null(), root, null(), libc::MS_UNBINDABLE, null()))?;

            for Entry { kind, source, place } in &self.entries {
                let (source, place) = (source.as_ptr(), place.as_ptr());
                match kind {
                    Kind::Symlink => {
                        check(libc::symlink(source, place))?;
                        continue;
                    }
                    Kind::Folder => check(libc::mkdir(place, 0o755))?,
                    Kind::File => check(libc::mknod(place, libc::S_IFREG | 0o644, 0))?,
                }
                check(libc::mount(source, place, null(), libc::MS_BIND | libc::MS_REC, null()))?;
            }

            // Read-only, so that a file written to `/` fails rather than vanishes with the kernel.
            check(libc::mount(null(), root, null(), libc::MS_REMOUNT | libc::MS_BIND | libc::MS_RDONLY, null()))?;
            check(libc::chdir(root))?;
            check(libc::syscall(libc::SYS_pivot_root, c".".as_ptr(), c".".as_ptr()) as libc::c_int)?;
            check(libc::umount2(c".".as_ptr(), libc::MNT_DETACH))?;
            check(libc::chdir(self.working_dir.as_ptr()))
        }
    }
}

fn write_file(path: &CStr, text: &str) -> io::Result<()> {
    // SAFETY: `path` is a C string, `text` outlives the write, and the descriptor is ours to close.
    unsafe {
        let file = libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
        check(file)?;
        let written = check(libc::write(file, text.as_ptr().cast(), text.len()) as libc::c_int);
        libc::close(file);
        written
    }
}

fn check(status: libc::c_int) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}
