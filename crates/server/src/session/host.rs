//! Lets `lsm` commands use the kernel of a running MCP server or `lsm session`.
//!
//! A connection carries the secret, one order, then progress and the outcome. Any further frame, or the end of the
//! connection, interrupts the call.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use lsm_vfs::api::Contact;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Progress, Session};
use crate::channel::{Channel, new_secret};
use crate::ops;
use crate::outcome::{Error, Outcome, Result};

const CONTACT_FILE: &str = "session.json";
/// Often enough for a progress bar to look alive.
pub const TICK: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    Run { name: String, arguments: Value, approved: bool },
    Stop,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Report {
    Progress(Progress),
    Done(Outcome),
}

/// Listens from the start, and says where in the sandbox's folder once that is known.
pub struct Host {
    contact: Contact,
    published: Mutex<Option<PathBuf>>,
}

impl Host {
    /// `stop` is what `lsm session stop` triggers. An MCP server has none: it is its client's to end.
    pub fn listen(session: &Arc<Session>, stop: Option<CancellationToken>) -> Result<Self> {
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|l| Ok((l.local_addr()?, l)));
        let (address, listener) = bound.map_err(Error::while_trying("listen on 127.0.0.1"))?;
        let contact = Contact { address, secret: new_secret(), pid: std::process::id() };
        let (session, secret) = (Arc::downgrade(session), contact.secret.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (Some(session), secret, stop) = (session.upgrade(), secret.clone(), stop.clone()) else { return };
                thread::spawn(move || Channel::admit(stream, &secret).map(|guest| serve(&session, &guest, stop)));
            }
        });
        Ok(Self { contact, published: Mutex::default() })
    }

    pub fn publish(&self, sandbox_dir: &Path) -> Result<()> {
        let path = sandbox_dir.join(CONTACT_FILE);
        let write = || {
            // A temporary file is its owner's alone, and the rename shows it whole.
            let mut file = tempfile::NamedTempFile::new_in(sandbox_dir)?;
            file.write_all(json!(self.contact).to_string().as_bytes())?;
            Ok(file.persist(&path).map(drop)?)
        };
        write().map_err(Error::while_trying(format!("write {}", path.display())))?;
        *self.published.lock() = Some(path);
        Ok(())
    }

    pub fn withdraw(&self) {
        // One that is left behind names a closed port, and counts as absent.
        let _ = self.published.lock().take().map(std::fs::remove_file);
    }
}

fn serve(session: &Arc<Session>, guest: &Channel, stop: Option<CancellationToken>) -> std::io::Result<()> {
    // The order follows the secret at once.
    let Some(order) = guest.receive(Duration::from_secs(10))? else { return Ok(()) };
    let outcome = match (serde_json::from_value(order)?, stop) {
        (Order::Stop, Some(stop)) => {
            stop.cancel();
            // The connection ends with the process, which tells the guest that all is cleared away.
            loop {
                thread::park();
            }
        }
        (Order::Stop, None) => Error::invalid("this session is an MCP server's, and ends with its client").into(),
        (Order::Run { name, arguments, approved }, _) => match ops::find(&name) {
            None => Error::invalid(format!("the running session has no operation {name}; restart it")).into(),
            Some(spec) => session.follow(&session.submit(spec, arguments, approved), |progress| {
                let reported = guest.send(json!(Report::Progress(progress)));
                matches!(reported.and_then(|()| guest.receive(Duration::from_millis(1))), Ok(None))
            }),
        },
    };
    guest.send(json!(Report::Done(outcome)))
}

/// The other end: a session in another process.
pub struct Remote(Contact);

impl Remote {
    /// The sandbox's daemon must be known to run, since a killed session leaves its file behind.
    pub fn find(sandbox_dir: &Path) -> Option<Self> {
        let contact = serde_json::from_slice(&std::fs::read(sandbox_dir.join(CONTACT_FILE)).ok()?).ok()?;
        Some(Self(contact)).filter(|remote| remote.connect().is_ok())
    }

    fn connect(&self) -> std::io::Result<Channel> {
        let channel = Channel::new(TcpStream::connect(self.0.address)?)?;
        channel.send(json!({"secret": self.0.secret}))?;
        Ok(channel)
    }

    /// `watch` sees each report of progress, and returns whether to go on.
    pub fn run(
        &self,
        name: &str,
        arguments: Value,
        approved: bool,
        watch: &dyn Fn(Progress) -> bool,
    ) -> Result<Outcome> {
        let talk = || {
            let channel = self.connect()?;
            channel.send(json!(Order::Run { name: name.to_owned(), arguments, approved }))?;
            let mut interrupted = false;
            loop {
                match channel.receive(TICK)?.map(serde_json::from_value).transpose()? {
                    Some(Report::Done(outcome)) => return Ok(outcome),
                    Some(Report::Progress(progress)) if !interrupted => {
                        interrupted = !watch(progress) && channel.send(json!({})).is_ok();
                    }
                    _ => {}
                }
            }
        };
        talk().map_err(Error::while_trying("reach the running session"))
    }

    /// Returns once the session's process has ended.
    pub fn stop(&self) -> Result<()> {
        let sent = self.connect().and_then(|channel| channel.send(json!(Order::Stop)).map(|()| channel));
        let channel = sent.map_err(Error::while_trying("reach the running session"))?;
        while let Ok(report) = channel.receive(TICK) {
            if let Some(Report::Done(Outcome { error: Some(error), .. })) =
                report.map(serde_json::from_value).transpose()?
            {
                return Err(error);
            }
        }
        Ok(())
    }
}
