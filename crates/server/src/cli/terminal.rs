//! The terminal: results on stdout, and everything else (notices, errors, progress, questions) on stderr.

use std::io::{self, IsTerminal, Write};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::outcome::{Error, Kind, Outcome, Result};
use crate::process::{self, say};
use crate::session::Progress;
use crate::text::{count, seconds};

/// Prints the outcome and returns the exit status.
pub fn finish(outcome: &Outcome, as_json: bool, next_actions: &[&str], began: Instant) -> i32 {
    let text = if as_json {
        let mut data = outcome.data.clone();
        if !outcome.images.is_empty() {
            data["images"] = json!(outcome.images);
        }
        let envelope = json!({
            "status": if outcome.error.is_some() { "error" } else { "ok" },
            "data": data,
            "error": outcome.error,
            "notices": outcome.notices,
            "next_actions": next_actions,
            "elapsed_s": seconds(began.elapsed()),
        });
        envelope.to_string()
    } else {
        let figures = (!outcome.images.is_empty()).then(|| {
            format!("{} not shown; --json and `lsm run --output` carry them", count(outcome.images.len(), "figure"))
        });
        for notice in outcome.notices.iter().chain(&figures) {
            say(format_args!("{} {notice}", style("notice:").for_stderr().yellow()));
        }
        outcome.text.clone()
    };
    let printed = if text.is_empty() { Ok(()) } else { writeln!(io::stdout(), "{text}") };
    // A reader that has seen enough, such as `head`, is no failure.
    let unprinted = printed.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
    match (unprinted.map(Error::while_trying("write to stdout")), &outcome.error) {
        (Some(error), _) => process::report(&error),
        (None, Some(error)) if as_json => process::exit_status(error.kind),
        (None, Some(error)) => process::report(error),
        (None, None) => 0,
    }
}

pub fn text_or_stdin(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let text = io::read_to_string(io::stdin()).map_err(Error::while_trying("read stdin as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Asks a person. Piped input never counts as a yes.
pub fn confirm(details: &str, question: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        return Err(Error::new(Kind::NeedsApproval, format!("{details}\nThere is no terminal to ask on; pass --yes.")));
    }
    let mut answer = String::new();
    let asked = write!(io::stderr(), "{details}\n{question} [y/N] ").and_then(|()| io::stdin().read_line(&mut answer));
    asked.map_err(Error::while_trying("read the answer"))?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::new(Kind::NeedsApproval, "not approved, so nothing was changed")),
    }
}

/// Whether a call is under way that the next Ctrl-C should interrupt.
static INTERRUPTIBLE: AtomicBool = AtomicBool::new(false);

/// A progress line for one call. The first Ctrl-C interrupts the call, and a second ends the process.
pub struct Watch(ProgressBar);

impl Watch {
    pub fn begin() -> Self {
        static LISTEN: Once = Once::new();
        LISTEN.call_once(|| {
            std::thread::spawn(|| {
                let _ = process::until_signal(std::future::pending::<()>());
                while INTERRUPTIBLE.swap(false, Ordering::Relaxed) {
                    let _ = process::until_signal(std::future::pending::<()>());
                }
                // The kernel and the daemon see their connections close, and exit.
                std::process::exit(process::exit_status(Kind::Interrupted));
            });
        });
        INTERRUPTIBLE.store(true, Ordering::Relaxed);
        Self(ProgressBar::new_spinner())
    }

    /// Returns whether to go on.
    pub fn show(&self, progress: Progress) -> bool {
        if let Some((done, total)) = progress.bytes
            && let Ok(bar) = ProgressStyle::with_template("{bar:30} {bytes_per_sec}  {wide_msg}")
        {
            self.0.set_style(bar);
            self.0.set_length(total);
            self.0.set_position(done);
        }
        self.0.set_message(progress.message);
        INTERRUPTIBLE.load(Ordering::Relaxed)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        INTERRUPTIBLE.store(false, Ordering::Relaxed);
        self.0.finish_and_clear();
    }
}
