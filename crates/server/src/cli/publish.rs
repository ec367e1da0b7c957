//! `lsm publish`: the one way for a sandbox's tables to reach OneLake. It is a person's, so MCP does not offer it.

use lsm_config::WriteMode;
use lsm_mirror::report::Published;
use lsm_mirror::sandbox;
use lsm_vfs::api::Request;

use super::context::Context;
use super::terminal;
use crate::ops::diff::ShadowDiff;
use crate::outcome::{Error, Outcome, Result};
use crate::process::say;
use crate::text::{count, size, stack};

pub fn run(context: &Context, targets: Vec<String>, yes: bool) -> Result<Outcome> {
    let settings = context.settings();
    if settings.runtime.write_mode != WriteMode::Writethrough {
        return Err(Error::invalid("publishing changes the real OneLake, so it needs --write-mode writethrough"));
    }
    let sandbox_dir = sandbox::folder(settings);
    if !sandbox_dir.exists() {
        return Err(Error::invalid("this project has no sandbox yet; `lsm sandbox list` shows the others"));
    }
    let diff = diff(context)?;

    context.with_own_daemon(settings.clone(), |mirror| {
        let publish = |dry_run| {
            let (sandbox_dir, targets) = (sandbox_dir.clone(), targets.clone());
            mirror.call::<Published>(Request::Publish { sandbox_dir, targets, dry_run })
        };
        let plan = publish(true)?;
        if !plan.refused.is_empty() || plan.sent.is_empty() {
            return Ok(report(plan));
        }
        let heading = format!("To be sent to {} ({}):", mirror.info()?.workspace.name, size(plan.bytes));
        let details = stack([diff, listed(&heading, &plan.sent)]);
        if yes {
            say(details);
        } else {
            terminal::confirm(&details, "Change OneLake?")?;
            let now = publish(true)?;
            if (&now.sent, now.bytes) != (&plan.sent, plan.bytes) {
                return Err(Error::failed(
                    "the sandbox changed while you were asked, so nothing was sent; run this again",
                ));
            }
        }
        publish(false).map(report)
    })
}

/// A writethrough daemon never shows a sandbox's changes, so this asks one that does.
fn diff(context: &Context) -> Result<String> {
    let mut context = context.clone();
    context.loaded.settings.runtime.write_mode = WriteMode::Sandbox;
    let outcome = context.run(&ShadowDiff { limit: super::UNCAPPED, ..ShadowDiff::default() })?;
    outcome.error.map_or(Ok(outcome.text), Err)
}

fn listed(heading: &str, lines: &[String]) -> String {
    if lines.is_empty() { String::new() } else { format!("{heading}\n  {}", lines.join("\n  ")) }
}

fn report(published: Published) -> Outcome {
    if !published.refused.is_empty() {
        let heading = format!("nothing was sent, because of {}:", count(published.refused.len(), "refusal"));
        return Outcome {
            error: Some(Error::failed(listed(&heading, &published.refused))),
            ..Outcome::new("", published)
        };
    }
    let sent = listed(&format!("Sent {}:", size(published.bytes)), &published.sent);
    let text = stack([listed("Sent earlier:", &published.already_sent), sent]);
    Outcome::new(if text.is_empty() { "Nothing to publish." } else { &text }, published)
}
