//! The command line of `lsm-mount`.

use std::ffi::OsString;
use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use clap::Parser;
use lsm_config::ConfigArgs;
use lsm_mirror::{ErrorKind, Result, sandbox};

use super::child::{self, Orders};
use super::{Daemon, Launch, mountpoint};
use crate::api::{Client, Info, Request};
use crate::kernel_env::LAKEHOUSE;
use crate::{directory, mount_table};

const BAD_SETTINGS: i32 = 2;
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

/// Mounts a Fabric workspace's lakehouses as a folder. Files are fetched as they are read, and by default
/// changes stay on this machine.
#[derive(Parser)]
#[command(name = "lsm-mount", version)]
struct Arguments {
    /// An empty folder
    #[arg(default_value = LAKEHOUSE)]
    mountpoint: PathBuf,
    /// Return once the mount is ready, and go on serving in the background
    #[arg(long, conflicts_with = "unmount")]
    daemon: bool,
    /// Wait for uploads, then unmount
    #[arg(long)]
    unmount: bool,
    #[arg(long, hide = true)]
    child: bool,
    #[command(flatten)]
    config: ConfigArgs,
}

/// Returns the exit status. `itself` is a command that runs `lsm-mount` again.
pub fn mount_main(args: Vec<OsString>, itself: Command) -> i32 {
    let arguments = match Arguments::try_parse_from(args) {
        Ok(arguments) => arguments,
        Err(error) => return error.print().map_or(1, |()| error.exit_code()),
    };
    let mountpoint = mountpoint::canonical(&arguments.mountpoint);
    let outcome = if arguments.child {
        return serve_parent();
    } else if arguments.unmount {
        unmount(&mountpoint)
    } else {
        let loaded = match arguments.config.load() {
            Ok(loaded) => loaded,
            Err(error) => return fail(error, BAD_SETTINGS),
        };
        loaded.warnings.iter().for_each(|warning| eprintln!("lsm-mount: warning: {warning}"));
        let orders =
            Orders { settings: loaded.settings, launch: Launch::Standalone { mountpoint }, owner: std::process::id() };
        if arguments.daemon { start_in_background(itself, &orders) } else { serve(&orders, true, |_, _| {}) }
    };
    outcome.map_or_else(|error| fail(error, 1), |()| 0)
}

fn fail(error: impl std::fmt::Display, status: i32) -> i32 {
    eprintln!("lsm-mount: {error}");
    status
}

fn serve(orders: &Orders, in_terminal: bool, on_ready: impl FnOnce(&Daemon, Sender<()>)) -> Result<()> {
    bound_the_allocator();
    let (exit, exited) = mpsc::channel();
    exit_on_signals(exit.clone())?;
    let daemon = Daemon::start(&orders.settings, &orders.launch, orders.owner, in_terminal, exit.clone())?;
    on_ready(&daemon, exit);
    let _ = exited.recv();
    drop(daemon.last_word.lock());
    daemon.stop()
}

/// Left to itself, glibc gives hundreds of threads their own heaps, and takes to serving FUSE's 16 MiB buffers from
/// those, which makes them resident. That is 150 MB when idle, and twice what is in use under load.
fn bound_the_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, value) in
        [(libc::M_ARENA_MAX, 4), (libc::M_MMAP_THRESHOLD, 2 << 20), (libc::M_TRIM_THRESHOLD, 4 << 20)]
    {
        // SAFETY: it takes two integers, and no other thread has been started yet.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// Takes orders from stdin, and answers on stdout.
fn serve_parent() -> i32 {
    let answer = |outcome: Result<PathBuf>| {
        let _ = serde_json::to_string(&outcome).map(|line| writeln!(std::io::stdout(), "{line}"));
    };
    let mut is_ready = false;
    let mut run = || {
        let mut line = String::new();
        std::io::stdin().lock().read_line(&mut line)?;
        let orders: Orders = serde_json::from_str(&line)?;
        serve(&orders, false, |daemon, exit| {
            is_ready = true;
            answer(Ok(daemon.file()));
            if !matches!(orders.launch, Launch::Standalone { .. }) {
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
                    exit.send(())
                });
            }
        })
    };
    match run() {
        Ok(()) => 0,
        Err(error) if is_ready => fail(error, 1),
        Err(error) => {
            answer(Err(error));
            1
        }
    }
}

fn start_in_background(mut itself: Command, orders: &Orders) -> Result<()> {
    // It must hold neither the terminal nor a folder that someone may want to unmount.
    itself.stderr(Stdio::null()).current_dir(std::path::Component::RootDir);
    child::start(itself, orders).map(drop)
}

fn unmount(mountpoint: &Path) -> Result<()> {
    if mount_table::at(mountpoint).is_none() {
        if let Some(home) = directory::home_of(mountpoint) {
            let client = Client::connect(&home.with_file_name(sandbox::DAEMON_FILE)).ok();
            let serving = client.filter(|client| {
                client.call::<Info>(&Request::Info {}).is_ok_and(|info| info.mountpoint.as_deref() == Some(mountpoint))
            });
            directory::remove_links(mountpoint);
            return serving.map_or(Ok(()), |client| shut_down(&client));
        }
        return Err(ErrorKind::NotFound.because(format!("nothing is mounted at {}", mountpoint.display())));
    }
    let Some(client) = mountpoint::clear_dead_mounts(mountpoint)? else {
        let not_ours =
            || ErrorKind::NotPermitted.because(format!("no lsm-mount of yours serves {}", mountpoint.display()));
        return mount_table::at(mountpoint).map_or(Ok(()), |_| Err(not_ours()));
    };
    shut_down(&client)
}

fn shut_down(client: &Client) -> Result<()> {
    let outcome = client.call::<()>(&Request::Shutdown {});
    // Its sandbox is free only once it has exited.
    let began = Instant::now();
    while client.call::<serde_json::Value>(&Request::Progress {}).is_ok() && began.elapsed() < EXIT_PATIENCE {
        std::thread::sleep(Duration::from_millis(5));
    }
    outcome.map_err(|error| error.context("unmounted, but these uploads wait for the next writethrough mount"))
}

fn exit_on_signals(exit: Sender<()>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let _inside = runtime.enter();
        for kind in [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt()] {
            let (mut signals, exit) = (signal(kind)?, exit.clone());
            runtime.spawn(async move { signals.recv().await.map(|()| exit.send(())) });
        }
    }
    std::thread::spawn(move || runtime.block_on(tokio::signal::ctrl_c()).map(|()| exit.send(())));
    Ok(())
}
