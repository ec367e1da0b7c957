//! One socket of the worker protocol.

use std::io::{BufReader, BufWriter};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use lsm_vfs::frame;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::json::Json;

/// Any thread may send. A frame goes out whole, since Python raises nothing while Rust writes.
#[pyclass(frozen)]
pub struct Channel {
    reader: Mutex<BufReader<TcpStream>>,
    writer: Mutex<BufWriter<TcpStream>>,
}

#[pymethods]
impl Channel {
    #[new]
    fn connect(port: u16) -> PyResult<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        Ok(Self { reader: BufReader::new(stream.try_clone()?).into(), writer: BufWriter::new(stream).into() })
    }

    /// The next request, or `None` once the host has closed the socket.
    ///
    /// With `exit_after`, the process then ends after that many seconds, even if native code holds the GIL.
    fn receive(&self, py: Python<'_>, exit_after: Option<f64>) -> PyResult<Option<Json>> {
        let frame = py.detach(|| {
            let frame = frame::read(&mut *self.reader.lock(), frame::MAX_BYTES);
            if let Some(seconds) = exit_after.filter(|_| !matches!(frame, Ok(Some(_)))) {
                std::thread::spawn(move || {
                    std::thread::sleep(Duration::from_secs_f64(seconds));
                    // SAFETY: `_exit` has no precondition, and runs no exit handler that the stuck code could block.
                    unsafe { libc::_exit(1) }
                });
            }
            frame
        })?;
        Ok(frame.map(|frame| Json(frame.json)))
    }

    fn send(&self, py: Python<'_>, message: Json, blobs: Vec<PyBackedBytes>) -> PyResult<()> {
        let blobs: Vec<&[u8]> = blobs.iter().map(AsRef::as_ref).collect();
        Ok(py.detach(|| frame::write(&mut *self.writer.lock(), message.0, &blobs))?)
    }
}
