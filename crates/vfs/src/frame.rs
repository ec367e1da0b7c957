//! The frames of the local API and of the worker protocol.
//!
//! A frame is a big-endian `u32` length and that much JSON. `"binary": [sizes]` in the JSON announces raw blobs
//! that follow it.

use std::io::{self, Read, Write};

use serde_json::Value;

/// Room for a listing of a million files, or a large result.
pub const MAX_BYTES: usize = 1 << 30;

#[derive(Debug, Default)]
pub struct Frame {
    pub json: Value,
    pub blobs: Vec<Vec<u8>>,
}

/// Reads one frame of at most `limit` bytes, blobs included. `None` when the peer closed between frames.
pub fn read(reader: &mut impl Read, limit: usize) -> io::Result<Option<Frame>> {
    let mut length = [0; 4];
    match reader.read_exact(&mut length[..1]) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        other => other?,
    }
    reader.read_exact(&mut length[1..])?;
    let mut left = limit as u64;
    let mut take = |size: u64| {
        left = left.checked_sub(size).ok_or_else(|| invalid(format!("a frame may have at most {limit} bytes")))?;
        let mut bytes = vec![0; size as usize];
        reader.read_exact(&mut bytes).map(|()| bytes)
    };
    let json: Value = serde_json::from_slice(&take(u32::from_be_bytes(length).into())?)?;
    let sizes = json.get("binary").and_then(Value::as_array).into_iter().flatten();
    let blobs = sizes
        .map(|size| take(size.as_u64().ok_or_else(|| invalid("`binary` must list sizes".into()))?))
        .collect::<io::Result<_>>()?;
    Ok(Some(Frame { json, blobs }))
}

/// Writes one frame. `json` must be an object if there are blobs.
pub fn write(writer: &mut impl Write, mut json: Value, blobs: &[&[u8]]) -> io::Result<()> {
    if !blobs.is_empty() {
        json["binary"] = blobs.iter().map(|blob| blob.len()).collect();
    }
    let mut head = vec![0; 4];
    serde_json::to_writer(&mut head, &json)?;
    let length = u32::try_from(head.len() - 4).map_err(|_| invalid("a frame's JSON is too long".into()))?;
    head[..4].copy_from_slice(&length.to_be_bytes());
    writer.write_all(&head)?;
    blobs.iter().try_for_each(|blob| writer.write_all(blob))?;
    writer.flush()
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn blobs_follow_their_frame_and_count_against_the_limit() {
        let mut wire = Vec::new();
        write(&mut wire, json!({"id": 1}), &[b"ab", &[7; 100]]).unwrap();

        let mut reader = wire.as_slice();
        assert_eq!(read(&mut reader, 200).unwrap().unwrap().blobs, [b"ab".to_vec(), vec![7; 100]]);
        assert!(read(&mut reader, 200).unwrap().is_none());
        assert_eq!(read(&mut wire.as_slice(), 100).unwrap_err().kind(), io::ErrorKind::InvalidData);
        assert_eq!(read(&mut &wire[..50], 200).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }

    #[test]
    fn a_cut_length_is_no_clean_end() {
        assert_eq!(read(&mut &[0, 0][..], 200).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }

    #[test]
    fn a_double_keeps_its_last_digits() {
        let (mut wire, sent) = (Vec::new(), json!([449.49106478873813, 945.2706955539223]));
        write(&mut wire, sent.clone(), &[]).unwrap();
        assert_eq!(read(&mut wire.as_slice(), 200).unwrap().unwrap().json, sent);
    }
}
