//! Bytes that are being copied or compared, wherever they are.

use std::fs::File;

use base64::Engine;
use md5::{Digest, Md5};
use parking_lot::Mutex;

use crate::positioned::read_exact_at;
use crate::{ErrorKind, Result};

/// Long enough that the cache reads far ahead, short enough to hold for many files at once.
const CHUNK: u64 = 1 << 20;

type Reader<'a> = dyn Fn(u64, usize) -> Result<Vec<u8>> + Sync + 'a;

pub(crate) struct Payload<'a> {
    pub size: u64,
    reader: Box<Reader<'a>>,
}

impl<'a> Payload<'a> {
    /// `reader` gets an offset and a length.
    pub fn new(size: u64, reader: impl Fn(u64, usize) -> Result<Vec<u8>> + Sync + 'a) -> Self {
        Self { size, reader: Box::new(reader) }
    }

    pub fn on_disk(file: &'a File) -> Result<Self> {
        // On Windows, a read moves the position that all threads share.
        let alone = Mutex::new(file);
        Ok(Self::new(file.metadata()?.len(), move |offset, length| {
            let mut bytes = vec![0; length];
            match read_exact_at(&alone.lock(), &mut bytes, offset) {
                Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Ok(Vec::new()),
                outcome => Ok(outcome.map(|()| bytes)?),
            }
        }))
    }

    /// Exactly `length` bytes, or all that are left from `offset` on.
    pub fn read(&self, offset: u64, length: u64) -> Result<Vec<u8>> {
        let length = length.min(self.size - offset) as usize;
        Some((self.reader)(offset, length)?)
            .filter(|bytes| bytes.len() == length)
            .ok_or_else(|| ErrorKind::Stale.because("a file was truncated while it was being copied"))
    }

    /// Gives `sink` all bytes in order, each part with its offset.
    pub fn copy(&self, mut sink: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        self.offsets().try_for_each(|offset| sink(offset, &self.read(offset, CHUNK)?))
    }

    pub fn equals(&self, other: &Payload) -> Result<bool> {
        if self.size != other.size {
            return Ok(false);
        }
        for offset in self.offsets() {
            if self.read(offset, CHUNK)? != other.read(offset, CHUNK)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// In Base64, as `Content-MD5` has it.
    pub fn md5(&self) -> Result<String> {
        let mut hash = Md5::new();
        self.copy(|_, bytes| {
            hash.update(bytes);
            Ok(())
        })?;
        Ok(base64::prelude::BASE64_STANDARD.encode(hash.finalize()))
    }

    fn offsets(&self) -> impl Iterator<Item = u64> {
        (0..self.size).step_by(CHUNK as usize)
    }
}
