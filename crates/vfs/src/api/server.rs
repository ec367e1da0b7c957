//! Accepting connections of the local API. Each has a thread, since its calls block.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use lsm_mirror::{ErrorKind, Result};
use serde_json::{Value, json};

use super::files::Files;
use super::protocol::{Contact, MAX_TRANSFER, Request};
use crate::daemon::Daemon;
use crate::frame;

/// Until it has shown the secret, a peer gets little memory and little time.
const HELLO_BYTES: usize = 1 << 10;
const HELLO_TIMEOUT: Duration = Duration::from_secs(30);
const REQUEST_BYTES: usize = MAX_TRANSFER + (1 << 20);

/// A call's result, and the bytes that follow it.
pub(super) struct Reply(pub Value, pub Option<Vec<u8>>);

pub(super) fn reply(result: impl serde::Serialize) -> Result<Reply> {
    Ok(Reply(serde_json::to_value(result)?, None))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Peer {
    Local,
    Executor,
}

pub(super) fn new_secret() -> String {
    [uuid::Uuid::new_v4(), uuid::Uuid::new_v4()].map(|part| part.simple().to_string()).concat()
}

pub(crate) fn listen(daemon: Arc<Daemon>) -> Result<Contact> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let secret = new_secret();
    let contact = Contact { address: listener.local_addr()?, secret: secret.clone(), pid: std::process::id() };
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let (daemon, secret) = (daemon.clone(), secret.clone());
            // A connection that breaks is the peer's to report.
            let started = stream.and_then(|stream| {
                std::thread::Builder::new().spawn(move || serve(&daemon, &stream, &stream, &secret, Peer::Local))
            });
            if let Err(error) = started {
                tracing::warn!("cannot accept a connection: {error}");
                std::thread::sleep(Duration::from_millis(100));
            }
        }
    });
    Ok(contact)
}

/// `stream` is `socket` itself, or TLS over it.
pub(super) fn serve(
    daemon: &Arc<Daemon>,
    socket: &TcpStream,
    stream: impl Read + Write,
    secret: &str,
    peer: Peer,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(HELLO_TIMEOUT))?;
    let mut stream = BufReader::new(stream);
    let Some(hello) = frame::read(&mut stream, HELLO_BYTES)? else { return Ok(()) };
    let mut files = match serde_json::from_value(hello.json) {
        Ok(Request::Hello { secret: given, peek }) if is_equal(&given, secret) => Files::new(daemon, socket, peek),
        _ => {
            return send(
                stream.get_mut(),
                Err(ErrorKind::NotPermitted.because("start with `hello` and the secret in daemon.json")),
            );
        }
    };
    send(stream.get_mut(), reply(()))?;
    socket.set_read_timeout(None)?;

    while let Some(mut frame) = frame::read(&mut stream, REQUEST_BYTES)? {
        if let Some(fields) = frame.json.as_object_mut() {
            fields.entry("params").or_insert_with(|| json!({}));
        }
        let request = serde_json::from_value(frame.json)
            .map_err(|error| ErrorKind::Invalid.because(format!("bad request: {error}")));
        let request = request.and_then(|request| match peer {
            Peer::Local => Ok(request),
            Peer::Executor => super::cluster::check_for_executor(&request).map(|()| request),
        });
        let last_word = matches!(request, Ok(Request::Shutdown {})).then(|| daemon.last_word.lock());
        let outcome = request.and_then(|request| super::calls::answer(daemon, &mut files, request, frame.blobs.pop()));
        let sent = send(stream.get_mut(), outcome);
        if last_word.is_some() {
            daemon.ask_to_exit();
        }
        sent?;
    }
    Ok(())
}

fn send(stream: &mut impl Write, outcome: Result<Reply>) -> io::Result<()> {
    match outcome {
        Ok(Reply(result, bytes)) => {
            let json = Value::Object([("ok".into(), true.into()), ("result".into(), result)].into_iter().collect());
            frame::write(stream, json, bytes.as_deref().as_slice())
        }
        Err(error) => frame::write(stream, json!({"ok": false, "kind": error.kind, "error": error.message}), &[]),
    }
}

/// Takes as long whichever byte differs.
fn is_equal(given: &str, secret: &str) -> bool {
    given.len() == secret.len()
        && given.bytes().zip(secret.bytes()).fold(0, |difference, (a, b)| difference | (a ^ b)) == 0
}
