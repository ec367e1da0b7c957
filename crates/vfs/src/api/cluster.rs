//! The local API for the executors of a Spark cluster: over TLS, with a secret of its own, and for files only.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use base64::Engine;
use lsm_mirror::{ErrorKind, Result};
use parking_lot::Mutex;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::protocol::{ClusterContact, Request};
use super::server::{Peer, new_secret, serve};
use crate::daemon::Daemon;

/// Each has a thread. A task holds one for each open file, so this is far more than one daemon can feed.
const MOST_CONNECTIONS: usize = 4096;

/// The open connections. `None` once the listener is closed.
type Connections = Arc<Mutex<Option<Vec<Weak<TcpStream>>>>>;

/// It listens until it is dropped.
pub(super) struct Listener {
    pub contact: ClusterContact,
    connections: Connections,
    accepting: Option<JoinHandle<()>>,
}

impl Listener {
    /// The one that is open, else a new one with a new key and secret.
    pub fn shared(daemon: &Arc<Daemon>) -> Result<Arc<Self>> {
        static OPEN: Mutex<Weak<Listener>> = Mutex::new(Weak::new());
        let mut open = OPEN.lock();
        let listener = open.upgrade().map_or_else(|| Self::open(daemon.clone()).map(Arc::new), Ok)?;
        *open = Arc::downgrade(&listener);
        Ok(listener)
    }

    fn open(daemon: Arc<Daemon>) -> Result<Self> {
        let spark = &daemon.mirror.settings().spark;
        let address = spark.driver_address.filter(|_| !spark.master.starts_with("local")).ok_or_else(|| {
            ErrorKind::Invalid.because(
                "this lsm-mount serves no cluster; start it with spark.master and spark.driver_address set, or stop it",
            )
        })?;
        let socket = TcpListener::bind(address).map_err(|error| {
            ErrorKind::Invalid.because(format!(
                "cannot listen on {address} ({error}); spark.driver_address must be an address of this machine, with \
                 a free port or none"
            ))
        })?;
        let (tls, certificate) =
            identity().map_err(|error| ErrorKind::Io.because(format!("cannot set up TLS: {error}")))?;
        let contact = ClusterContact { address: socket.local_addr()?, secret: new_secret(), certificate };
        tracing::info!("serving executors on {}", contact.address);

        let connections = Connections::new(Mutex::new(Some(Vec::new())));
        let (open, secret) = (connections.clone(), contact.secret.clone());
        let accepting = thread::spawn(move || {
            loop {
                let stream = socket.accept().map(|(stream, _)| Arc::new(stream));
                let admitted = match open.lock().as_mut() {
                    Some(open) => stream.and_then(|stream| admit(open, stream)),
                    None => return,
                };
                let (daemon, tls, secret) = (daemon.clone(), tls.clone(), secret.clone());
                let converse = move |stream: Arc<TcpStream>| {
                    let session = ServerConnection::new(tls).map_err(io::Error::other)?;
                    serve(&daemon, &stream, StreamOwned::new(session, &*stream), &secret, Peer::Executor)
                };
                if let Err(error) = admitted.and_then(|stream| thread::Builder::new().spawn(|| converse(stream))) {
                    tracing::warn!("cannot accept an executor's connection: {error}");
                    thread::sleep(Duration::from_millis(100));
                }
            }
        });
        Ok(Self { contact, connections, accepting: Some(accepting) })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let open = self.connections.lock().take().unwrap_or_default();
        open.iter().filter_map(Weak::upgrade).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
        // Only a connection wakes the thread that holds the port.
        if wake(self.contact.address) {
            self.accepting.take().map(JoinHandle::join);
        }
    }
}

fn wake(address: SocketAddr) -> bool {
    TcpStream::connect_timeout(&address, Duration::from_secs(1)).is_ok()
}

fn admit(open: &mut Vec<Weak<TcpStream>>, stream: Arc<TcpStream>) -> io::Result<Arc<TcpStream>> {
    open.retain(|other| other.strong_count() > 0);
    if open.len() == MOST_CONNECTIONS {
        return Err(io::Error::other(format!("{MOST_CONNECTIONS} are open already; use fewer cores")));
    }
    open.push(Arc::downgrade(&stream));
    Ok(stream)
}

/// A key that never leaves this process, and its certificate in Base64, which is all that executors trust.
fn identity() -> anyhow::Result<(Arc<ServerConfig>, String)> {
    let made = rcgen::generate_simple_self_signed(["lsm-mount".to_owned()])?;
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    lsm_mirror::http::choose_cryptography();
    let provider = rustls::crypto::CryptoProvider::get_default().ok_or_else(|| anyhow::anyhow!("no provider"))?;
    let config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key.into())?;
    Ok((Arc::new(config), base64::prelude::BASE64_STANDARD.encode(made.cert.der())))
}

/// Tokens, secrets, Fabric and the sandbox's controls are for this machine alone.
pub(super) fn check_for_executor(request: &Request) -> Result<()> {
    use Request::{Abort, Close, Create, Delete, List, Mkdirs, Open, Read, Rename, Resolve, Stat, Write};
    match request {
        Stat { .. } | List { .. } | Resolve { .. } | Open { .. } | Read { .. } | Close { .. } | Abort { .. } => Ok(()),
        Create { .. } | Write { .. } | Mkdirs { .. } | Rename { .. } | Delete { .. } => Ok(()),
        _ => Err(ErrorKind::NotPermitted.because("an executor may only read and write files")),
    }
}
