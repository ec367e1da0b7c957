//! A session: one daemon, one kernel, and the calls made on them. MCP and `lsm` both work through it.

pub mod host;
mod mirror;
mod progress;
mod turn;

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use chrono::{DateTime, Utc};
use lsm_config::Settings;
use lsm_mirror::report::{Edit, Only, Shadow};
use lsm_vfs::api::Request;
use lsm_vfs::daemon::Launch;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use self::host::Host;
use self::mirror::Link;
pub use self::mirror::Mirror;
pub use self::progress::{Cost, Progress};
pub use self::turn::Turn;
use crate::calls::{Call, Calls};
use crate::catalog::Catalog;
use crate::kernel::Kernel;
use crate::ops::{self, Operation, Spec, preload};
use crate::outcome::{Error, Outcome, Result};

/// A job that touches hundreds of tables must not bury its own output.
const NOTICES_SHOWN: usize = 20;

pub struct Session {
    pub settings: Settings,
    pub python: PathBuf,
    pub calls: Calls,
    pub kernel: Kernel,
    pub preload: preload::Tracker,
    /// `reset_runtime` changes it, and a replaced daemon must go on with it.
    pub as_of: Mutex<Option<DateTime<Utc>>>,
    launch: Launch,
    link: Mutex<Option<Link>>,
    host: OnceLock<Host>,
    last_cost: Mutex<Option<Cost>>,
    notices: Mutex<Vec<String>>,
    said: Mutex<HashSet<String>>,
    closed: AtomicBool,
}

impl Session {
    /// Starts nothing yet. With `running`, it uses that daemon and never starts its own.
    pub fn new(settings: Settings, python: PathBuf, launch: Launch, running: Option<Mirror>) -> Arc<Self> {
        Arc::new(Self {
            as_of: Mutex::new(settings.runtime.as_of),
            link: Mutex::new(running.map(|mirror| Link { mirror, child: None })),
            settings,
            python,
            launch,
            host: OnceLock::new(),
            calls: Calls::default(),
            kernel: Kernel::default(),
            preload: preload::Tracker::default(),
            last_cost: Mutex::default(),
            notices: Mutex::default(),
            said: Mutex::default(),
            closed: AtomicBool::new(false),
        })
    }

    /// The daemon, started or replaced if need be. A failure is not remembered, so a fresh `az login` is enough.
    pub fn mirror(&self) -> Result<Mirror> {
        let mut link = self.link.lock();
        if link.take_if(|link| !link.is_alive()).is_some() {
            // The kernel's mount and connections died with it.
            self.kernel.stop();
            self.notify("runtime restarted: lsm-mount died, so variables are gone");
        }
        if let Some(link) = &*link {
            return Ok(link.mirror.clone());
        }
        if self.closed.load(Ordering::Relaxed) {
            return Err(Error::unavailable("the session has ended"));
        }
        let mut settings = self.settings.clone();
        settings.runtime.as_of = *self.as_of.lock();
        let is_server = self.launch == Launch::Session && self.host.get().is_some();
        let _turn = is_server.then(|| turn::for_starting_server(&settings));
        let mirror = link.insert(Link::start(&self.python, &settings, self.launch.clone())?).mirror.clone();
        self.announce(&mirror)?;
        Ok(mirror)
    }

    pub fn catalog(&self) -> Result<Catalog> {
        Ok(Catalog::new(self.mirror()?.client, self.settings.lakehouses.preload_workers))
    }

    fn announce(&self, mirror: &Mirror) -> Result<()> {
        let info = mirror.info()?;
        if let Some(wanted) = &info.sibling_of {
            self.notify(format!("sandbox {wanted} is in use, so this session has its sibling {}", info.sandbox));
        }
        if let Some(host) = self.host.get() {
            host.publish(&info.sandbox_dir)?;
        }
        if self.launch == Launch::Session && !info.keeps_shadows {
            self.notify_all(ops::shadows::leftover_edits(&mirror.call::<Vec<Edit>>(Request::Edits {})?));
        }
        Ok(())
    }

    /// The daemon if it is up. Never waits for one to start.
    pub fn running_mirror(&self) -> Option<Mirror> {
        // The lock is held for longer than this only during a start.
        self.link.try_lock_for(Duration::from_millis(20))?.as_ref().map(|link| link.mirror.clone())
    }

    /// Makes this a long-lived session: open to `lsm` commands, with its daemon, preloading and Spark's warm-up
    /// under way in the background. `stop` is triggered by `lsm session stop`.
    pub fn open(self: &Arc<Self>, stop: Option<CancellationToken>) -> Result<()> {
        let host = Host::listen(self, stop)?;
        if let Some(mirror) = self.running_mirror() {
            host.publish(&mirror.info()?.sandbox_dir)?;
        }
        self.host.get_or_init(|| host);
        let session = self.clone();
        // A failure shows in the first call that needs the same thing.
        thread::spawn(move || session.mirror().map(|_| preload::start_configured(&session)));
        if self.settings.runtime.warm_on_start {
            self.submit(&ops::runtime::StartSpark::SPEC, json!({}), false);
        }
        Ok(())
    }

    /// Starts an operation on a thread of its own. Kernel work runs in the order submitted.
    pub fn submit(self: &Arc<Self>, spec: &'static Spec, arguments: Value, approved: bool) -> Arc<Call> {
        let call = self.calls.begin(spec.name, spec.takes_turn(&arguments), approved);
        let (session, running) = (self.clone(), call.clone());
        thread::spawn(move || {
            let run = || {
                if !spec.preempts {
                    session.calls.wait_turn(&running)?;
                }
                session.measured(&running, || (spec.run)(&session, &running, arguments))
            };
            let crashed = |_| Err(Error::failed(format!("{} hit a bug in local-spark-mcp; see its stderr", spec.name)));
            let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(crashed);
            session.calls.finish(&running, outcome.unwrap_or_else(Outcome::from));
        });
        call
    }

    /// Waits for a call's outcome. `watch` sees its progress, and returns whether to go on.
    pub fn follow(&self, call: &Call, watch: impl Fn(Progress) -> bool) -> Outcome {
        loop {
            if let Some(outcome) = self.calls.wait(call, host::TICK) {
                return self.deliver(outcome.clone());
            }
            if !watch(self.progress(call)) {
                self.calls.interrupt(call);
            }
        }
    }

    /// Adds the notices that have gathered. Done on delivery, so that none is lost with a result that nobody reads.
    pub fn deliver(&self, mut outcome: Outcome) -> Outcome {
        let own_daemon = self
            .link
            .try_lock()
            .and_then(|link| link.as_ref().filter(|link| link.child.is_some()).map(|link| link.mirror.clone()));
        self.notify_all(
            own_daemon.and_then(|mirror| mirror.call::<Vec<String>>(Request::Notices {}).ok()).unwrap_or_default(),
        );
        outcome.notices.append(&mut self.notices.lock());
        if outcome.notices.len() > NOTICES_SHOWN {
            let omitted = NOTICES_SHOWN / 2..outcome.notices.len() - NOTICES_SHOWN / 2;
            let summary = format!("{} more notices left out; shadow_status lists every table touched", omitted.len());
            outcome.notices.splice(omitted, [summary]);
        }
        outcome
    }

    pub fn notify(&self, notice: impl Into<String>) {
        self.notices.lock().push(notice.into());
    }

    pub fn notify_all(&self, notices: impl IntoIterator<Item = String>) {
        self.notices.lock().extend(notices);
    }

    /// For what every new kernel would say again.
    pub fn notify_once(&self, notice: String) {
        if self.said.lock().insert(notice.clone()) {
            self.notify(notice);
        }
    }

    /// Stops the kernel, then the daemon that it used.
    pub fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
        if let Some(host) = self.host.get() {
            host.withdraw();
        }
        self.calls.active().iter().for_each(|call| self.calls.interrupt(call));
        self.kernel.stop();
        // A daemon that is still starting exits by itself when this process does.
        let link = self.link.try_lock_for(Duration::from_millis(500)).and_then(|mut link| link.take());
        let Some(Link { mirror, child: Some(child) }) = link else { return };
        if self.launch == Launch::LastingSession && !self.settings.runtime.persist_shadow {
            // Or tomorrow's query would still see today's rows.
            let unchanged = Request::Discard { only: Some(Only::Read), table: None };
            if let Err(error) = mirror.call::<Vec<Shadow>>(unchanged) {
                tracing::warn!("cannot release the tables that were only read: {error}");
            }
        }
        drop(child);
    }
}
