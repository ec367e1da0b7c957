//! The mirror's attributes and errors in the kernel's terms.

use fuser::{Errno, FileAttr, FileType, INodeNo};
use lsm_mirror::{Attributes, Error, ErrorKind, Node};

use super::inodes::Found;

/// Programs size their buffers by this, and every write is a round trip to the daemon.
const BUFFER_BYTES: u32 = 128 << 10;

pub(super) fn kind_of(found: &Found) -> FileType {
    match found {
        Found::Node(Node::File(_)) => FileType::RegularFile,
        Found::Node(Node::Symlink(..)) | Found::Link(_) => FileType::Symlink,
        Found::Node(Node::Dir(_)) | Found::Branch(_) => FileType::Directory,
    }
}

pub(super) fn file_attr(ino: u64, kind: FileType, attributes: Attributes, (uid, gid): (u32, u32)) -> FileAttr {
    FileAttr {
        ino: INodeNo(ino),
        size: attributes.size,
        blocks: attributes.size.div_ceil(512),
        atime: attributes.accessed,
        mtime: attributes.modified,
        ctime: attributes.changed,
        crtime: attributes.modified,
        kind,
        perm: attributes.mode,
        nlink: attributes.links,
        uid,
        gid,
        rdev: 0,
        blksize: BUFFER_BYTES,
        flags: 0,
    }
}

/// A number says too little about some failures, so those go to the log too.
pub(super) fn errno(call: &str, error: &Error) -> Errno {
    let (errno, speaks_for_itself) = match error.kind {
        ErrorKind::NotFound => (Errno::ENOENT, true),
        ErrorKind::Exists => (Errno::EEXIST, true),
        ErrorKind::NotADirectory => (Errno::ENOTDIR, true),
        ErrorKind::IsADirectory => (Errno::EISDIR, true),
        ErrorKind::NotEmpty => (Errno::ENOTEMPTY, true),
        ErrorKind::NameTooLong => (Errno::ENAMETOOLONG, true),
        ErrorKind::CrossDevice => (Errno::EXDEV, true),
        ErrorKind::ReadOnly => (Errno::EROFS, true),
        ErrorKind::NoSpace => (Errno::ENOSPC, true),
        ErrorKind::NotPermitted => (Errno::EPERM, false),
        ErrorKind::Invalid => (Errno::EINVAL, false),
        ErrorKind::Stale => (Errno::ESTALE, false),
        ErrorKind::Forbidden => (Errno::EACCES, false),
        // A conflict is not ESTALE, on which the kernel would repeat the call against the version it has not seen.
        // A refused sign-in is not EACCES, which `glob` and its like take for an empty folder.
        ErrorKind::Conflict | ErrorKind::SignIn | ErrorKind::Unavailable | ErrorKind::Offline | ErrorKind::Io => {
            (Errno::EIO, false)
        }
    };
    if !speaks_for_itself {
        tracing::warn!("{call} gave {}: {error}", std::io::Error::from_raw_os_error(errno.code()));
    }
    errno
}
