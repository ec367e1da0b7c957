//! A loopback connection that carries frames, and can be waited on without losing its place.

use std::io::{self, ErrorKind};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use lsm_vfs::frame;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Once a frame has begun, the rest is already on its way over loopback.
const REST_OF_FRAME: Duration = Duration::from_secs(60);
/// A peer of ours sends its secret as soon as it connects.
const GREETING: Duration = Duration::from_secs(10);
const LARGEST_GREETING: usize = 1024;

pub struct Channel(TcpStream);

impl Channel {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(false)?;
        stream.set_nodelay(true)?;
        Ok(Self(stream))
    }

    /// Takes a connection whose first frame is `{"secret": …}`. Any user of the machine can reach a loopback port.
    pub fn admit(stream: TcpStream, secret: &str) -> Option<Self> {
        let channel = Self::new(stream).ok()?;
        channel.0.set_read_timeout(Some(GREETING)).ok()?;
        let greeting = frame::read(&mut &channel.0, LARGEST_GREETING).ok()??;
        same_secret(greeting.json["secret"].as_str()?, secret).then_some(channel)
    }

    pub fn send(&self, message: Value) -> io::Result<()> {
        frame::write(&mut &self.0, message, &[])
    }

    /// The next frame, or `None` if none began within `patience`. A closed connection is an error.
    pub fn receive(&self, patience: Duration) -> io::Result<Option<Value>> {
        self.0.set_read_timeout(Some(patience))?;
        match self.0.peek(&mut [0]) {
            Err(e) if matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {
                return Ok(None);
            }
            other => other?,
        };
        self.0.set_read_timeout(Some(REST_OF_FRAME))?;
        let frame = frame::read(&mut &self.0, frame::MAX_BYTES)?.ok_or(ErrorKind::UnexpectedEof)?;
        Ok(Some(frame.json))
    }

    pub fn close(&self) {
        // It fails only if the peer is gone already.
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

pub fn new_secret() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Compares digests, so that timing says nothing about the secret.
pub fn same_secret(given: &str, secret: &str) -> bool {
    Sha256::digest(given) == Sha256::digest(secret)
}
