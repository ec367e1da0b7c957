//! FUSE's calls, each handed to the [`Volume`]. Locks are left to the kernel.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use fuser::{
    Errno, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, InitFlags, KernelConfig, LockOwner, Mode,
    OpenAccMode, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectoryPlus, ReplyEmpty,
    ReplyEntry, ReplyOpen, ReplyStatfs, ReplyWrite, Request, SecurityContext, SetAttr, TimeOrNow, WriteFlags,
};
use lsm_mirror::{Error, ErrorKind, Removal, Result, Update};

use super::attributes::errno;
use super::crew::Crew;
use super::inodes::Body;
use super::volume::{Entry, Volume, text};

const MAX_WRITE: u32 = 1 << 20;
const MAX_NAME_BYTES: u32 = 255;
const STATFS_BLOCK: u64 = 4096;

pub(super) struct Calls {
    pub volume: Arc<Volume>,
    pub on_unmount: Box<dyn Fn() + Send + Sync>,
    pub crew: Crew,
    /// What the kernel offered.
    pub offered: InitFlags,
}

/// Replies with `$ok` or with the error's number.
macro_rules! answer {
    ($call:literal, $reply:ident, $outcome:expr, $value:pat => $ok:expr) => {
        match $outcome {
            Ok($value) => $ok,
            Err(error) => $reply.error(errno($call, &error)),
        }
    };
}

fn entered(reply: ReplyEntry, entry: &Entry) {
    reply.entry_with_ttls(&entry.attribute_ttl, &entry.name_ttl, &entry.attributes, Generation(0));
}

/// If the kernel's belief that the name is free was out of date, `ESTALE` makes it look again.
fn not_created(error: &Error) -> Errno {
    if error.kind == ErrorKind::Exists { Errno::ESTALE } else { errno("create", error) }
}

impl Calls {
    fn open_flags(&self, writes: bool) -> FopenFlags {
        let flush = if writes && self.volume.tracks_opens { FopenFlags::empty() } else { FopenFlags::FOPEN_NOFLUSH };
        FopenFlags::FOPEN_KEEP_CACHE | flush
    }

    /// After one `ENOSYS` the kernel opens and closes files by itself, so a cached file reads without any call.
    fn does_without_open(&self) -> bool {
        !self.volume.tracks_opens && self.offered.contains(InitFlags::FUSE_NO_OPEN_SUPPORT)
    }

    fn create_file(&self, parent: INodeNo, name: &OsStr, mode: Mode) -> Result<(Entry, u64)> {
        let (entry, (_, writing)) =
            self.volume.add(parent.0, name, |path| self.volume.mirror.create_file(path, mode.bits()))?;
        let handle = self.volume.open(entry.attributes.ino.0, Some(writing));
        Ok((entry, handle))
    }
}

impl Filesystem for Calls {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> std::io::Result<()> {
        let wanted = InitFlags::FUSE_DO_READDIRPLUS | InitFlags::FUSE_PARALLEL_DIROPS | InitFlags::FUSE_CACHE_SYMLINKS;
        self.offered = config.capabilities();
        // Each is tuning, and a kernel that refuses one keeps its default.
        let _ = config.add_capabilities(wanted & self.offered);
        let _ = config.set_max_write(MAX_WRITE);
        let _ = config.set_max_background(super::THREADS as u16 - 8);
        Ok(())
    }

    fn destroy(&self) {
        (self.on_unmount)();
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let _shift = self.crew.begin();
        answer!("lookup", reply, self.volume.lookup(parent.0, name), entry => entered(reply, &entry));
    }

    fn forget(&self, _: &Request, ino: INodeNo, lookups: u64) {
        self.volume.inodes.lock().forget(ino.0, lookups);
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let _shift = self.crew.begin();
        answer!("stat", reply, self.volume.attributes(ino.0), (attributes, ttl) => reply.attr(&ttl, &attributes));
    }

    /// A change of owner is accepted and ignored, so that `tar` and `cp -a` work for root.
    fn setattr(&self, _: &Request, ino: INodeNo, changes: SetAttr, _: Option<FileHandle>, _: bool, reply: ReplyAttr) {
        let _shift = self.crew.begin();
        let time = |time| if let TimeOrNow::SpecificTime(time) = time { time } else { SystemTime::now() };
        // A truncation sets the time by itself.
        let modified = changes.mtime.filter(|mtime| changes.size.is_none() || *mtime != TimeOrNow::Now);
        let update = Update {
            mode: changes.mode.map(|mode| mode.bits()),
            modified: modified.map(time),
            accessed: changes.atime.map(time),
        };
        let outcome = self.volume.set_attributes(ino.0, changes.size, update);
        answer!("setattr", reply, outcome, (attributes, ttl) => reply.attr(&ttl, &attributes));
    }

    fn readlink(&self, _: &Request, ino: INodeNo, reply: ReplyData) {
        match self.volume.inodes.lock().body(ino.0) {
            Ok(Body::Symlink(target)) => reply.data(target.as_bytes()),
            _ => reply.error(Errno::EINVAL),
        }
    }

    fn mknod(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        kind: FileType,
        mode: Mode,
        _: Mode,
        _: u32,
        _: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyEntry,
    ) {
        let _shift = self.crew.begin();
        if kind != FileType::RegularFile {
            return reply.error(Errno::EPERM);
        }
        let made = self.create_file(parent, name, mode);
        let closed =
            made.and_then(|(entry, handle)| self.volume.release(entry.attributes.ino.0, handle).map(|()| entry));
        match closed {
            Ok(entry) => entered(reply, &entry),
            Err(error) => reply.error(not_created(&error)),
        }
    }

    fn mkdir(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        _: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyEntry,
    ) {
        let _shift = self.crew.begin();
        let made = self.volume.add(parent.0, name, |path| self.volume.mirror.make_dir(path, Some(mode.bits())));
        answer!("mkdir", reply, made, (entry, ()) => entered(reply, &entry));
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let _shift = self.crew.begin();
        answer!("unlink", reply, self.volume.remove(parent.0, name, Removal::File), () => reply.ok());
    }

    fn rmdir(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let _shift = self.crew.begin();
        answer!("rmdir", reply, self.volume.remove(parent.0, name, Removal::EmptyDir), () => reply.ok());
    }

    fn symlink(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        _: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyEntry,
    ) {
        let _shift = self.crew.begin();
        let made = self.volume.add(parent.0, name, |path| self.volume.mirror.symlink(path, &text(target.as_os_str())?));
        answer!("symlink", reply, made, (entry, ()) => entered(reply, &entry));
    }

    fn rename(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let _shift = self.crew.begin();
        if !RenameFlags::RENAME_NOREPLACE.contains(flags) {
            return reply.error(Errno::EINVAL);
        }
        answer!("rename", reply, self.volume.rename((parent.0, name), (new_parent.0, new_name), flags.is_empty()), () => reply.ok());
    }

    fn link(&self, _: &Request, ino: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let _shift = self.crew.begin();
        let made = self.volume.add(parent.0, name, |to| {
            self.volume.with_file(ino.0, true, |from, file| self.volume.mirror.link(from, file, to))
        });
        answer!("link", reply, made, (entry, ()) => entered(reply, &entry));
    }

    fn open(&self, _: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let _shift = self.crew.begin();
        if self.does_without_open() {
            return reply.error(Errno::ENOSYS);
        }
        let writes = flags.acc_mode() != OpenAccMode::O_RDONLY;
        let writing =
            writes.then(|| self.volume.with_file(ino.0, true, |_, file| Ok(self.volume.mirror.open_for_writing(file))));
        answer!("open", reply, writing.transpose(), writing => reply.opened(FileHandle(self.volume.open(ino.0, writing)), self.open_flags(writes)));
    }

    fn create(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        _: OpenFlags,
        _: bool,
        _: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyCreate,
    ) {
        let _shift = self.crew.begin();
        // The kernel then uses `mknod`, which no `release` follows.
        if self.does_without_open() {
            return reply.error(Errno::ENOSYS);
        }
        match self.create_file(parent, name, mode) {
            Ok((Entry { attributes, attribute_ttl, name_ttl }, handle)) => {
                reply.created_with_ttls(
                    &attribute_ttl,
                    &name_ttl,
                    &attributes,
                    Generation(0),
                    FileHandle(handle),
                    self.open_flags(true),
                );
            }
            Err(error) => reply.error(not_created(&error)),
        }
    }

    fn read(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let _shift = self.crew.begin_expecting(offset > 0);
        let read = self.volume.with_file(ino.0, false, |_, file| self.volume.mirror.read(file, offset, size as usize));
        answer!("read", reply, read, bytes => reply.data(&bytes));
    }

    fn write(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let _shift = self.crew.begin();
        let written =
            self.volume.with_file(ino.0, true, |path, file| self.volume.mirror.write(path, file, offset, bytes));
        answer!("write", reply, written, () => reply.written(bytes.len() as u32));
    }

    fn flush(&self, _: &Request, ino: INodeNo, handle: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        let _shift = self.crew.begin();
        if !self.volume.tracks_opens {
            return reply.error(Errno::ENOSYS);
        }
        // Before Linux 5.16, a reader's close comes here too.
        if !self.volume.is_for_writing(handle.0) {
            return reply.ok();
        }
        answer!("close", reply, self.volume.with_file(ino.0, true, |path, file| self.volume.mirror.closed(path, file)), () => reply.ok());
    }

    fn release(
        &self,
        _: &Request,
        ino: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let _shift = self.crew.begin();
        answer!("close", reply, self.volume.release(ino.0, handle.0), () => reply.ok());
    }

    fn fsync(&self, _: &Request, ino: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        let _shift = self.crew.begin();
        answer!("fsync", reply, self.volume.with_file(ino.0, false, |path, file| self.volume.mirror.sync_file(path, file)), () => reply.ok());
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        if self.offered.contains(InitFlags::FUSE_NO_OPENDIR_SUPPORT) {
            reply.error(Errno::ENOSYS);
        } else {
            reply.opened(FileHandle(0), FopenFlags::empty());
        }
    }

    fn readdirplus(&self, _: &Request, ino: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectoryPlus) {
        let _shift = self.crew.begin();
        answer!("readdir", reply, self.volume.read_dir(ino.0, offset, &mut reply), () => reply.ok());
    }

    fn fsyncdir(&self, _: &Request, _: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        let _shift = self.crew.begin();
        answer!("fsync", reply, self.volume.mirror.sync_names(), () => reply.ok());
    }

    /// Writes go to the sandbox's disk first, in every mode.
    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let disk = fs4::statvfs(&self.volume.mirror.sandbox().dir).map_err(lsm_mirror::Error::from);
        answer!("statfs", reply, disk, disk => {
            let [total, free, available] = [disk.total_space(), disk.free_space(), disk.available_space()].map(|bytes| bytes / STATFS_BLOCK);
            reply.statfs(total, free, available, total, available, STATFS_BLOCK as u32, MAX_NAME_BYTES, STATFS_BLOCK as u32);
        });
    }
}
