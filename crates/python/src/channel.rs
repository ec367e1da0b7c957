//! One socket of the worker protocol.

use std::io::{BufReader, BufWriter};
use std::net::{Ipv4Addr, TcpStream};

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
    fn receive(&self, py: Python<'_>) -> PyResult<Option<Json>> {
        let frame = py.detach(|| frame::read(&mut *self.reader.lock(), frame::MAX_BYTES))?;
        Ok(frame.map(|frame| Json(frame.json)))
    }

    fn send(&self, py: Python<'_>, message: Json, blobs: Vec<PyBackedBytes>) -> PyResult<()> {
        let blobs: Vec<&[u8]> = blobs.iter().map(AsRef::as_ref).collect();
        Ok(py.detach(|| frame::write(&mut *self.writer.lock(), message.0, &blobs))?)
    }
}
