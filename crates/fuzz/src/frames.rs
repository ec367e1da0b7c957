//! The frames of the worker protocol and the local API, and the requests in them.

use std::io::{self, Read};

use lsm_vfs::api::Request;
use lsm_vfs::frame::{self, Frame};

const LIMIT: usize = 4096;

pub fn check(bytes: &[u8]) {
    stream(bytes);
    // A length seldom fits by chance, so the input is also tried as JSON, a zero byte, and blobs.
    let (json, rest) = bytes.split_at(bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len()));
    stream(&[&(json.len() as u32).to_be_bytes(), json, rest.get(1..).unwrap_or_default()].concat());
}

fn stream(mut wire: &[u8]) {
    loop {
        let before = wire;
        let (read, trickled) = (frame::read(&mut wire, LIMIT), frame::read(&mut Trickle(before), LIMIT));
        let used = before.len() - wire.len();
        assert!(used <= 4 + LIMIT, "the limit holds");
        match (read, trickled) {
            (Ok(Some(read)), Ok(Some(trickled))) => {
                assert_eq!((&read.json, &read.blobs), (&trickled.json, &trickled.blobs));
                assert!(frame::read(&mut &before[..used - 1], LIMIT).is_err(), "a cut frame is no frame");
                round_trip(&read);
            }
            (Ok(None), Ok(None)) => return assert_eq!(used, 0, "a clean end comes only between frames"),
            (Err(_), Err(_)) => return,
            differing => panic!("how the bytes arrive matters: {differing:?}"),
        }
    }
}

fn round_trip(read: &Frame) {
    let mut wire = Vec::new();
    let blobs: Vec<&[u8]> = read.blobs.iter().map(Vec::as_slice).collect();
    frame::write(&mut wire, read.json.clone(), &blobs).unwrap();
    let again = frame::read(&mut wire.as_slice(), frame::MAX_BYTES).unwrap().unwrap();
    assert_eq!((&again.json, &again.blobs), (&read.json, &read.blobs), "a frame arrives as it was sent");

    if let Ok(request) = serde_json::from_value::<Request>(read.json.clone()) {
        let sent = serde_json::to_value(request).unwrap();
        let received: Request = serde_json::from_value(sent.clone()).unwrap();
        assert_eq!(serde_json::to_value(received).unwrap(), sent, "a request arrives as it was sent");
    }
}

/// A connection that delivers three bytes at a time.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(3).read(buffer)
    }
}
