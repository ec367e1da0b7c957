//! A blocking client of the local API.

use std::io::{self, BufReader};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lsm_mirror::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::protocol::{Contact, CreateMode, MAX_TRANSFER, Opened, Request};
use crate::frame;

const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Clones share a pool of connections, so calls from several threads run at once.
#[derive(Clone)]
pub struct Client {
    contact: Arc<Contact>,
    idle: Arc<Mutex<Vec<Connection>>>,
    peek: bool,
}

impl Client {
    /// Connects to the daemon that wrote `daemon_file`.
    pub fn connect(daemon_file: &Path) -> Result<Self> {
        let contact: Contact = serde_json::from_slice(&std::fs::read(daemon_file).map_err(gone)?)?;
        let first = Connection::open(&contact, false)?;
        Ok(Self { contact: Arc::new(contact), idle: Arc::new(Mutex::new(vec![first])), peek: false })
    }

    /// A client whose reads of a table's log do not pin it.
    pub fn peeking(&self) -> Self {
        Self { contact: self.contact.clone(), idle: Arc::default(), peek: true }
    }

    pub fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        let mut connection = self.borrow()?;
        let result = connection.call(request);
        self.give_back(connection);
        result
    }

    /// As [`call`](Self::call), but runs `check` every so often until the reply comes, and gives up with its error.
    /// The daemon goes on with the call.
    pub fn call_checking<T: DeserializeOwned, E>(
        &self,
        request: &Request,
        mut check: impl FnMut() -> std::result::Result<(), E>,
    ) -> std::result::Result<Result<T>, E> {
        let mut connection = match self.borrow().and_then(|mut it| it.send(request, &[]).map(|()| it)) {
            Ok(connection) => connection,
            Err(error) => return Ok(Err(error)),
        };
        while connection.is_silent() {
            check()?;
        }
        let result = connection.receive().and_then(result_of);
        self.give_back(connection);
        Ok(result)
    }

    /// Opens one version of a file for reading.
    pub fn open(&self, path: &str) -> Result<Handle> {
        self.handle(&Request::Open { path: path.into() })
    }

    /// Starts a file, which shows once [`Handle::close`] succeeds.
    pub fn create(&self, path: &str, mode: CreateMode) -> Result<Handle> {
        self.handle(&Request::Create { path: path.into(), mode })
    }

    fn handle(&self, request: &Request) -> Result<Handle> {
        let mut connection = self.borrow()?;
        match connection.call(request) {
            Ok(opened) => Ok(Handle { client: self.clone(), connection: Some(connection), opened }),
            Err(error) => {
                self.give_back(connection);
                Err(error)
            }
        }
    }

    fn borrow(&self) -> Result<Connection> {
        let idle = self.idle.lock().pop();
        idle.map_or_else(|| Connection::open(&self.contact, self.peek), Ok)
    }

    fn give_back(&self, connection: Connection) {
        if connection.in_step {
            self.idle.lock().push(connection);
        }
    }
}

/// An open file. Dropping it without [`close`](Self::close) abandons what was written.
pub struct Handle {
    client: Client,
    connection: Option<Connection>,
    opened: Opened,
}

impl Handle {
    /// The size when it was opened.
    pub fn size(&self) -> u64 {
        self.opened.size
    }

    /// Fewer bytes than asked for mean the end of the file.
    pub fn read_at(&mut self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let handle = self.opened.handle;
        let mut bytes = Vec::new();
        while bytes.len() < length {
            let wanted = (length - bytes.len()).min(MAX_TRANSFER);
            let request = Request::Read { handle, offset: offset + bytes.len() as u64, length: wanted };
            let part = self.connection()?.exchange(&request, &[])?.blobs.pop().unwrap_or_default();
            let ended = part.len() < wanted;
            if bytes.is_empty() {
                bytes = part
            } else {
                bytes.extend(part)
            }
            if ended {
                break;
            }
        }
        Ok(bytes)
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let request = Request::Write { handle: self.opened.handle };
        bytes.chunks(MAX_TRANSFER).try_for_each(|part| self.connection()?.exchange(&request, &[part]).map(drop))
    }

    pub fn close(mut self) -> Result<()> {
        self.finish(&Request::Close { handle: self.opened.handle })
    }

    fn connection(&mut self) -> Result<&mut Connection> {
        self.connection.as_mut().ok_or_else(|| ErrorKind::Invalid.because("the file is closed"))
    }

    fn finish(&mut self, request: &Request) -> Result<()> {
        let Some(mut connection) = self.connection.take() else { return Ok(()) };
        let result = connection.call(request);
        self.client.give_back(connection);
        result
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // If this fails the connection is dropped, which releases the handle too.
        let _ = self.finish(&Request::Abort { handle: self.opened.handle });
    }
}

struct Connection {
    stream: BufReader<TcpStream>,
    /// False once a call broke off, after which replies would not match requests.
    in_step: bool,
}

impl Connection {
    fn open(contact: &Contact, peek: bool) -> Result<Self> {
        let stream = TcpStream::connect(contact.address).map_err(gone)?;
        stream.set_nodelay(true)?;
        let mut connection = Self { stream: BufReader::new(stream), in_step: true };
        connection.call::<()>(&Request::Hello { secret: contact.secret.clone(), peek })?;
        Ok(connection)
    }

    fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        result_of(self.exchange(request, &[])?)
    }

    fn exchange(&mut self, request: &Request, blobs: &[&[u8]]) -> Result<frame::Frame> {
        self.send(request, blobs)?;
        self.receive()
    }

    fn send(&mut self, request: &Request, blobs: &[&[u8]]) -> Result<()> {
        self.in_step = false;
        frame::write(self.stream.get_mut(), serde_json::to_value(request)?, blobs).map_err(gone)
    }

    /// Waits a moment for the reply. A failure is left for `receive` to meet.
    fn is_silent(&self) -> bool {
        use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
        let socket = self.stream.get_ref();
        let peeked = socket.set_read_timeout(Some(CHECK_INTERVAL)).and_then(|()| socket.peek(&mut [0]));
        let _ = socket.set_read_timeout(None);
        peeked.is_err_and(|error| matches!(error.kind(), Interrupted | TimedOut | WouldBlock))
    }

    fn receive(&mut self) -> Result<frame::Frame> {
        let reply = frame::read(&mut self.stream, frame::MAX_BYTES).map_err(gone)?;
        let reply = reply.ok_or_else(|| gone(io::ErrorKind::UnexpectedEof.into()))?;
        self.in_step = true;
        if reply.json["ok"] == true { Ok(reply) } else { Err(serde_json::from_value(reply.json)?) }
    }
}

fn result_of<T: DeserializeOwned>(mut reply: frame::Frame) -> Result<T> {
    Ok(serde_json::from_value(reply.json["result"].take())?)
}

fn gone(error: io::Error) -> Error {
    ErrorKind::Unavailable.because(format!("lsm-mount is not running or stopped answering ({error})"))
}
