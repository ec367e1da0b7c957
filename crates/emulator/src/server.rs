//! The way of a request: connection, link, faults, sign-in, service, and back.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::http::{Method, Response};
use bytes::Bytes;
use futures::{TryStreamExt, stream};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::link::Pacer;
use crate::record::InFlight;
use crate::reply::{Content, Failure, Outcome, Reply};
use crate::request::{Request, Service};
use crate::storage::Version;
use crate::world::World;
use crate::{Change, Fault, Mode, Operation, blob, dfs, fabric, location, sign_in, vault};

/// Ten milliseconds of a 25 MB/s connection: smooth enough, with few wake-ups.
const CHUNK: u64 = 256 * 1024;
/// Lets the first half of a cut body reach the client before the reset does, which would discard it.
const PAUSE_BEFORE_CUT: Duration = Duration::from_millis(5);
/// Headers that OneLake ignores and names back.
const IGNORED_HEADERS: [&str; 6] =
    ["x-ms-owner", "x-ms-group", "x-ms-permissions", "x-ms-acl", "x-ms-encryption-key", "x-ms-access-tier"];

pub async fn accept(world: Arc<World>, service: Service, listener: TcpListener) {
    loop {
        let Ok((mut stream, _)) = listener.accept().await else { continue };
        world.record.update(|stats| stats.connections += 1);
        let world = world.clone();
        tokio::spawn(async move {
            stream.set_nodelay(true)?;
            let fresh = AtomicBool::new(true);
            let respond =
                service_fn(|request| respond(world.clone(), service, request, fresh.swap(false, Ordering::Relaxed)));
            if http1::Builder::new().serve_connection(TokioIo::new(&mut stream), respond).await.is_err() {
                // Closing now sends a reset.
                stream.set_zero_linger()?;
            }
            io::Result::Ok(())
        });
    }
}

/// An error ends the connection without a reply.
async fn respond(
    world: Arc<World>,
    service: Service,
    request: hyper::Request<Incoming>,
    new_connection: bool,
) -> io::Result<Response<Body>> {
    let (parts, body) = request.into_parts();
    let mut request = Request::new(service, parts);
    let operation = request.operation();
    let in_flight = world.record.begin(operation);
    let (path, source) = location::describe(&world, &request);
    let mut reconfigured = world.options.subscribe();
    let options = world.options();
    let fault = match options.mode {
        Mode::Outage => Some(Fault::Busy),
        Mode::Unreachable => Some(Fault::Reset),
        Mode::Forbidden if operation != Operation::Token => Some(Fault::Forbidden),
        _ => world.dice.lock().roll(operation, [&path, source.as_deref().unwrap_or("")]),
    };
    let logged = operation.is_change().then(|| {
        let [if_match, if_none_match] = ["if-match", "if-none-match"].map(|name| request.header(name).map(Into::into));
        world.record.log(Change { operation, path: path.clone(), source, if_match, if_none_match, status: None })
    });
    world.record.update(|stats| stats.faults += u64::from(fault.is_some()));

    let delay = options.link.latency_ms + if new_connection { options.link.connect_ms } else { 0 };
    if delay > 0 {
        sleep(Duration::from_millis(delay)).await;
    }
    match fault {
        Some(Fault::Reset) => return Err(io::ErrorKind::ConnectionReset.into()),
        Some(Fault::Stall) => reconfigured.changed().await.map_err(io::Error::other)?,
        _ => {}
    }
    let uplink = Pacer::new(options.link, world.uplink.clone());
    let mut chunks = Body::new(body).into_data_stream();
    while let Some(chunk) = chunks.try_next().await.map_err(io::Error::other)? {
        uplink.pass(chunk.len()).await;
        request.body.push(chunk);
    }
    if operation.is_change() {
        world.record.update(|stats| stats.uploaded_bytes += request.body_len());
    }

    let is_head = request.method == Method::HEAD;
    let served = world.clone();
    let reply = tokio::task::spawn_blocking(move || {
        let reply = answer(&served, &request, fault);
        if let Some(change) = logged {
            change.lock().status = Some(reply.status);
        }
        reply
    })
    .await?;

    let length = reply.content.len();
    let cut = fault == Some(Fault::CutBody);
    if fault == Some(Fault::LostReply) || (cut && (is_head || length == 0)) {
        return Err(io::ErrorKind::ConnectionReset.into());
    }
    if operation == Operation::List {
        world.record.update(|stats| stats.listing_bytes += length);
    }
    let mut response = Response::builder().status(reply.status).header("content-length", length);
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    let transfer = Transfer {
        downlink: Pacer::new(options.link, world.downlink.clone()),
        world,
        path,
        content: reply.content,
        remaining: if cut { length / 2 } else { length },
        cut,
        _in_flight: in_flight,
    };
    response.body(Body::from_stream(stream::try_unfold(transfer, Transfer::next))).map_err(io::Error::other)
}

fn answer(world: &World, request: &Request, fault: Option<Fault>) -> Reply {
    let outcome = match fault {
        Some(Fault::Throttle) => Err(Failure::new(429, "RequestBlocked", "Too many requests.")),
        Some(Fault::ServerError) => Err(Failure::new(500, "InternalError", "The server met an internal error.")),
        Some(Fault::Busy) => Err(Failure::new(503, "ServerBusy", "The server is busy.")),
        Some(Fault::Forbidden) => Err(Failure::new(403, "Forbidden", "The caller lacks permission.")),
        _ => route(world, request),
    };
    let mut reply = outcome.unwrap_or_else(|failure| failure.into_reply(request.service));
    if reply.status == 429 {
        reply = reply.header("retry-after", world.options().faults.retry_after_s);
    }
    let ignored: Vec<_> = IGNORED_HEADERS.into_iter().filter(|name| request.headers.contains_key(*name)).collect();
    if ignored.is_empty() { reply } else { reply.header("x-ms-rejected-headers", ignored.join(",")) }
}

fn route(world: &World, request: &Request) -> Outcome {
    let takes_body = [Method::PUT, Method::PATCH, Method::POST].contains(&request.method);
    if takes_body && !request.headers.contains_key("content-length") {
        return Err(Failure::new(411, "MissingContentLengthHeader", "Content-Length is required."));
    }
    sign_in::check(world, request)?;
    match request.service {
        Service::Dfs => dfs::serve(world, request),
        Service::Blob => blob::serve(world, request),
        Service::Fabric => fabric::serve(world, request),
        Service::Vault => vault::serve(world, request),
        Service::Entra => sign_in::serve(world, request),
    }
}

/// A reply's body on its way out.
struct Transfer {
    world: Arc<World>,
    path: String,
    content: Content,
    remaining: u64,
    cut: bool,
    downlink: Pacer,
    _in_flight: InFlight,
}

impl Transfer {
    async fn next(mut self) -> io::Result<Option<(Bytes, Self)>> {
        if self.remaining == 0 {
            if self.cut {
                sleep(PAUSE_BEFORE_CUT).await;
                return Err(io::ErrorKind::ConnectionReset.into());
            }
            return Ok(None);
        }
        let size = self.remaining.min(CHUNK);
        self.remaining -= size;
        self.downlink.pass(size as usize).await;
        let chunk = match &mut self.content {
            Content::Bytes(bytes) => bytes.split_to(size as usize),
            Content::File { file, range, etag } => {
                let chunk = read_unchanged(file, range.start, size, etag)?;
                range.start += size;
                self.world.record.update(|stats| {
                    stats.data_bytes += size;
                    *stats.data_bytes_by_path.entry(self.path.clone()).or_default() += size;
                });
                chunk
            }
        };
        Ok(Some((chunk, self)))
    }
}

/// A test may rewrite a file in place while it is being sent. Azure never mixes versions, so the reply ends instead.
fn read_unchanged(file: &mut File, offset: u64, size: u64, etag: &str) -> io::Result<Bytes> {
    let mut chunk = Vec::with_capacity(size as usize);
    file.seek(SeekFrom::Start(offset))?;
    file.take(size).read_to_end(&mut chunk)?;
    if Version::of(&file.metadata()?).etag != etag {
        return Err(io::Error::other("the file changed while it was being sent"));
    }
    Ok(chunk.into())
}
