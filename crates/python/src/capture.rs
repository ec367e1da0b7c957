//! Collects what the kernel and its subprocesses print, in bounded memory.
//!
//! The pipe is drained by a Rust thread: a Python one would deadlock against native code that prints with the GIL held.

use std::collections::VecDeque;
use std::io::{ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use pyo3::prelude::*;

/// Kept from each end of the output: more than a model reads, and small enough for one frame per cell.
const KEPT_BYTES: usize = 64 << 10;
/// The worker protocol streams an unfinished line once it is this long.
const LIVE_LINE_BYTES: usize = 4 << 10;
/// The most that Linux lets a pipe hold, so one read empties it and a marker is never split.
const READ_BYTES: usize = 1 << 20;
/// A marker comes back in microseconds, unless this is a forked child that has no draining thread.
const MARKER_TIMEOUT: Duration = Duration::from_secs(2);

/// The two ends of a stream of bytes.
#[derive(Default)]
struct Clipped {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: usize,
}

impl Clipped {
    fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend(head);
        let (skipped, tail) = rest.split_at(rest.len().saturating_sub(KEPT_BYTES));
        let dropped = (self.tail.len() + tail.len()).saturating_sub(KEPT_BYTES);
        self.tail.drain(..dropped);
        self.tail.extend(tail);
        self.omitted += skipped.len() + dropped;
    }

    fn take(&mut self) -> Vec<u8> {
        let Self { mut head, mut tail, mut omitted } = std::mem::take(self);
        if omitted > 0 {
            // Whole lines read better, and half a secret would not be recognized for redaction.
            let head_end = head.iter().rposition(|byte| *byte == b'\n').unwrap_or(head.len());
            let tail_start = tail.iter().position(|byte| *byte == b'\n').filter(|at| at + 1 < tail.len());
            omitted += head.drain(head_end..).len().saturating_sub(1);
            omitted += tail.drain(..tail_start.map_or(0, |at| at + 1)).len();
            head.extend(format!("\n[… {omitted} bytes omitted …]\n").bytes());
        }
        head.extend(tail);
        head
    }
}

#[derive(Default)]
struct Buffers {
    kept: Clipped,
    live: Clipped,
    markers_sent: u64,
    markers_seen: u64,
}

struct Shared {
    /// Written into the pipe to learn when all before it has been read.
    marker: [u8; 16],
    buffers: Mutex<Buffers>,
    marker_seen: Condvar,
}

impl Shared {
    fn drain(&self, mut pipe: PipeReader) {
        let mut chunk = vec![0; READ_BYTES];
        let finder = memchr::memmem::Finder::new(&self.marker);
        loop {
            let mut rest = match pipe.read(&mut chunk) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => return,
                Ok(length) => &chunk[..length],
            };
            let mut buffers = self.buffers.lock();
            loop {
                let marker_at = finder.find(rest);
                let printed = &rest[..marker_at.unwrap_or(rest.len())];
                buffers.kept.push(printed);
                buffers.live.push(printed);
                let Some(at) = marker_at else { break };
                rest = &rest[at + self.marker.len()..];
                buffers.markers_seen += 1;
                self.marker_seen.notify_all();
            }
        }
    }
}

/// A pipe to put in place of stdout or stderr.
#[pyclass(frozen)]
pub struct Capture {
    pipe: PipeWriter,
    shared: Arc<Shared>,
}

#[pymethods]
impl Capture {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, pipe) = std::io::pipe()?;
        let marker = uuid::Uuid::new_v4().into_bytes();
        let shared = Arc::new(Shared { marker, buffers: Mutex::default(), marker_seen: Condvar::new() });
        let drained = shared.clone();
        std::thread::Builder::new().name("capture".to_owned()).spawn(move || drained.drain(reader))?;
        Ok(Self { pipe, shared })
    }

    #[cfg(unix)]
    fn fileno(&self) -> i32 {
        std::os::fd::AsRawFd::as_raw_fd(&self.pipe)
    }

    /// A descriptor of the C runtime, which the caller must not close.
    #[cfg(windows)]
    fn fileno(&self, py: Python<'_>) -> PyResult<i32> {
        let handle = std::os::windows::io::AsRawHandle::as_raw_handle(&self.pipe) as usize;
        py.import("msvcrt")?.call_method1("open_osfhandle", (handle, 0))?.extract()
    }

    /// Waits until all that was written before this call has been collected.
    fn settle(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| {
            let awaited = {
                let mut buffers = self.shared.buffers.lock();
                buffers.markers_sent += 1;
                buffers.markers_sent
            };
            (&self.pipe).write_all(&self.shared.marker)?;
            let is_pending = |buffers: &mut Buffers| buffers.markers_seen < awaited;
            self.shared.marker_seen.wait_while_for(&mut self.shared.buffers.lock(), is_pending, MARKER_TIMEOUT);
            Ok(())
        })
    }

    /// Both ends of what was collected since the last `take`.
    fn take(&self) -> String {
        String::from_utf8_lossy(&self.shared.buffers.lock().kept.take()).into_owned()
    }

    /// The same output for streaming. Unless `finish` is set, a short unfinished line waits for the next call.
    fn take_live(&self, finish: bool) -> String {
        let live = &mut self.shared.buffers.lock().live;
        let mut bytes = live.take();
        if !finish {
            let line_start = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
            let is_short = bytes.len() - line_start < LIVE_LINE_BYTES;
            let unfinished_character = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            live.push(&bytes.split_off(if is_short { line_start } else { bytes.len() - unfinished_character }));
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
