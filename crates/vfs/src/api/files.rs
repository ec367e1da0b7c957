//! The local API's calls on files, and the handles of one connection.

use std::collections::HashMap;
use std::io::ErrorKind::WouldBlock;
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::SystemTime;

use lsm_mirror::compute::Customer;
use lsm_mirror::{Copying, Draft, ErrorKind, FileRef, IfExists, LakePath, Location, Mirror, Node, Place, Result};

use super::protocol::{CreateMode, End, Entry, EntryKind, MAX_TRANSFER, Opened};
use crate::daemon::Daemon;
use crate::intake::Depth;
use crate::presenter::Wanted;

enum Handle {
    Reading(FileRef),
    Writing(Draft),
    /// A write failed, so closing must not publish what is left.
    Failed(lsm_mirror::Error),
}

pub(super) struct Files<'a> {
    daemon: &'a Daemon,
    mirror: &'a Mirror,
    socket: &'a TcpStream,
    peek: bool,
    handles: HashMap<u64, Handle>,
    last_handle: u64,
    pub fabric: Customer<'a>,
    pub cluster: Option<std::sync::Arc<super::cluster::Listener>>,
}

impl<'a> Files<'a> {
    pub fn new(daemon: &'a Daemon, socket: &'a TcpStream, peek: bool) -> Self {
        Self {
            daemon,
            mirror: &daemon.mirror,
            socket,
            peek,
            handles: HashMap::new(),
            last_handle: 0,
            fabric: Customer::new(&daemon.mirror),
            cluster: None,
        }
    }

    /// The path that a call names, ready to be read or changed.
    pub fn path(&self, text: &str) -> Result<LakePath> {
        self.settled(text, Depth::Entry)
    }

    /// As [`path`](Self::path), for a call on all that is below it.
    pub fn tree(&self, text: &str) -> Result<LakePath> {
        self.settled(text, Depth::All)
    }

    fn settled(&self, text: &str, depth: Depth) -> Result<LakePath> {
        let path = self.mirror.path(text)?;
        self.daemon.present(|presenter| presenter.settle(&path, depth))?;
        path.parent().map_or(Ok(()), |dir| self.touch(&dir))?;
        Ok(path)
    }

    /// Where a program finds the path on this machine.
    pub fn lay_out(&self, text: &str, wanted: Wanted, write: bool) -> Result<PathBuf> {
        let unmounted = || ErrorKind::Invalid.because("this daemon shows no folder");
        let mountpoint = self.daemon.info().mountpoint.ok_or_else(unmounted)?;
        if self.mirror.locate(text)? == Location::Top {
            return Ok(mountpoint);
        }
        let path = self.path(text)?;
        if write {
            self.mirror.check_mode(&path)?;
        }
        self.daemon.present(|presenter| presenter.lay_out(&path, wanted))?;
        Ok(mountpoint.join(self.mirror.mount_path(&path)?))
    }

    pub fn stat(&self, text: &str) -> Result<Entry> {
        if !matches!(self.mirror.locate(text)?, Location::Lake(_)) {
            return Ok(entry("", &Node::dir(SystemTime::UNIX_EPOCH)));
        }
        let path = self.path(text)?;
        Ok(entry(path.name(), &self.mirror.stat(&path)?))
    }

    pub fn list(&self, text: &str, from: &str) -> Result<Vec<Entry>> {
        let location = self.mirror.locate(text)?;
        if !matches!(location, Location::Lake(_)) {
            let names = self.mirror.branches(&location)?.into_iter().filter(|(name, _)| name.as_str() >= from);
            return Ok(names.map(|(name, _)| entry(&name, &Node::dir(SystemTime::UNIX_EPOCH))).collect());
        }
        let dir = self.settled(text, Depth::Children)?;
        self.touch(&dir)?;
        let children = self.mirror.list(&dir)?.value;
        Ok(children.iter().filter(|(name, _)| &**name >= from).map(|(name, node)| entry(name, node)).collect())
    }

    pub fn open(&mut self, text: &str) -> Result<Opened> {
        let file = self.mirror.file(&self.path(text)?)?;
        Ok(self.add(file.attributes().size, Handle::Reading(file)))
    }

    pub fn read(&self, handle: u64, offset: u64, length: usize) -> Result<Vec<u8>> {
        match self.handles.get(&handle) {
            _ if length > MAX_TRANSFER => {
                Err(ErrorKind::Invalid.because(format!("read at most {MAX_TRANSFER} bytes at once")))
            }
            Some(Handle::Reading(file)) => self.mirror.read(file, offset, length),
            _ => Err(not_open("reading")),
        }
    }

    pub fn create(&mut self, text: &str, mode: CreateMode) -> Result<Opened> {
        let if_exists = match mode {
            CreateMode::New => IfExists::Fail,
            CreateMode::Overwrite => IfExists::Replace,
            CreateMode::Append => IfExists::Append,
        };
        let draft = self.mirror.draft(&self.path(text)?, if_exists)?;
        Ok(self.add(draft.size(), Handle::Writing(draft)))
    }

    pub fn write(&mut self, handle: u64, bytes: &[u8]) -> Result<()> {
        let Some(Handle::Writing(draft)) = self.handles.get_mut(&handle) else { return Err(not_open("writing")) };
        draft.append(bytes).inspect_err(|error| drop(self.handles.insert(handle, Handle::Failed(error.clone()))))
    }

    pub fn close(&mut self, handle: u64) -> Result<()> {
        match self.handles.remove(&handle) {
            Some(Handle::Writing(draft)) => {
                self.daemon.changing(&[&draft.path().clone()], || self.mirror.finish(draft))
            }
            Some(Handle::Reading(_)) => Ok(()),
            Some(Handle::Failed(error)) => Err(error),
            None => Err(not_open("anything")),
        }
    }

    /// Stops if the caller hangs up, as one that is interrupted does.
    pub fn copy(&self, from: End, to: End, replace: bool, fast: bool) -> Result<()> {
        let place = |end| match end {
            End::Lake(text) => self.tree(&text).map(Place::Lake),
            End::Disk { disk } if disk.is_absolute() => Ok(Place::Disk(disk)),
            End::Disk { disk } => Err(ErrorKind::Invalid.because(format!("{} is not absolute", disk.display()))),
        };
        let (from, to, socket) = (place(from)?, place(to)?, self.socket);
        let changed = if let Place::Lake(path) = &to { vec![path] } else { Vec::new() };
        let is_wanted = || socket.peek(&mut [0]).map_or_else(|error| error.kind() == WouldBlock, |count| count > 0);
        socket.set_nonblocking(true)?;
        let how = Copying { replace, fast, is_wanted: &is_wanted };
        let outcome = self.daemon.changing(&changed, || self.mirror.copy(&from, &to, &how));
        socket.set_nonblocking(false)?;
        outcome
    }

    pub fn abort(&mut self, handle: u64) {
        self.handles.remove(&handle);
    }

    fn add(&mut self, size: u64, handle: Handle) -> Opened {
        self.last_handle += 1;
        self.handles.insert(self.last_handle, handle);
        Opened { handle: self.last_handle, size }
    }

    fn touch(&self, dir: &LakePath) -> Result<()> {
        // Without a pin, a table would show as it is now and not as of that time.
        if self.peek && self.mirror.as_of().is_none() { Ok(()) } else { self.mirror.touch(dir) }
    }
}

fn entry(name: &str, node: &Node) -> Entry {
    let kind = match node {
        Node::File(_) => EntryKind::File,
        Node::Dir(_) => EntryKind::Directory,
        Node::Symlink(..) => EntryKind::Symlink,
    };
    let attributes = node.attributes();
    let modified_ms = chrono::DateTime::<chrono::Utc>::from(attributes.modified).timestamp_millis();
    Entry { name: name.into(), kind, size: attributes.size, modified_ms }
}

fn not_open(purpose: &str) -> lsm_mirror::Error {
    ErrorKind::Invalid.because(format!("that handle is not open for {purpose}"))
}
