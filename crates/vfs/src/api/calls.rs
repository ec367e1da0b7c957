//! Each request of the local API, handed to the mirror.

use std::sync::Arc;

use lsm_mirror::{ErrorKind, Location, Removal, Result};

use super::cluster::Listener;
use super::files::Files;
use super::protocol::{Request, Resolved};
use super::server::{Reply, reply};
use crate::daemon::Daemon;
use crate::presenter::Wanted;

pub(super) fn answer(
    daemon: &Arc<Daemon>,
    files: &mut Files,
    request: Request,
    bytes: Option<Vec<u8>>,
) -> Result<Reply> {
    let mirror = &daemon.mirror;
    match request {
        Request::Hello { .. } => Err(ErrorKind::Invalid.because("`hello` comes only first")),
        Request::Stat { path } => reply(files.stat(&path)?),
        Request::List { path, from } => reply(files.list(&path, &from.unwrap_or_default())?),
        Request::Open { path } => reply(files.open(&path)?),
        Request::Read { handle, offset, length } => Ok(Reply(().into(), Some(files.read(handle, offset, length)?))),
        Request::Create { path, mode } => reply(files.create(&path, mode)?),
        Request::Write { handle } => reply(files.write(handle, &bytes.unwrap_or_default())?),
        Request::Close { handle } => reply(files.close(handle)?),
        Request::Abort { handle } => {
            files.abort(handle);
            reply(())
        }
        Request::Mkdirs { path } => {
            let path = files.path(&path)?;
            // Spark asks for the same folder again and again, and a presenter would check all that is in it.
            if mirror.look(&path)?.value.is_some_and(|node| node.is_dir()) {
                return reply(());
            }
            reply(daemon.changing(&[&path], || mirror.make_dirs(&path))?)
        }
        Request::Rename { from, to, overwrite } => {
            let (from, to) = (files.tree(&from)?, files.tree(&to)?);
            reply(daemon.changing(&[&from, &to], || mirror.rename(&from, &to, overwrite).map(drop))?)
        }
        Request::Copy { from, to, overwrite, fast } => reply(files.copy(from, to, overwrite, fast)?),
        Request::Delete { path, recursive } => {
            let (path, removal) =
                (files.tree(&path)?, if recursive { Removal::Anything } else { Removal::FileOrEmptyDir });
            reply(daemon.changing(&[&path], || mirror.remove(&path, removal))?)
        }
        Request::Resolve { path } => match mirror.locate(&path)? {
            Location::Lake(path) => {
                let real = mirror.follow(&path)?;
                reply(Resolved { url: real.url(), mount_path: mirror.mount_path(&path)? })
            }
            Location::Top => reply(Resolved { url: path, mount_path: String::new() }),
            _ => Err(ErrorKind::NotFound.because(format!("{path} is in no item"))),
        },
        Request::LayOut { path, recursive, content, write } => {
            let wanted = match (content, recursive) {
                (Some(false), _) => Wanted::Name,
                (_, false) => Wanted::Content,
                (_, true) => Wanted::Tree,
            };
            reply(files.lay_out(&path, wanted, write)?)
        }

        Request::Info {} => reply(daemon.info()),
        Request::Workspaces {} => reply(mirror.workspaces()?),
        Request::Items { workspace } => reply(mirror.items(workspace.as_deref())?),
        Request::Lakehouses { workspace } => reply(mirror.lakehouses(workspace.as_deref())?),
        Request::Lakehouse { name, workspace } => reply(mirror.lakehouse(&name, workspace.as_deref())?),
        Request::SetDefault { lakehouse, workspace } => {
            reply(daemon.changing_top(|| mirror.set_default(lakehouse.as_deref(), workspace.as_deref()))?)
        }
        Request::Attach { name, lakehouse, workspace } => {
            reply(daemon.changing_top(|| mirror.attach(&name, &lakehouse, &workspace))?)
        }
        Request::Detach { name } => {
            daemon.changing_top(|| mirror.detach_lakehouse(&name));
            reply(())
        }
        Request::Tables { lakehouse, workspace } => {
            daemon.settle()?;
            reply(mirror.tables(&mirror.lakehouse(&lakehouse, workspace.as_deref())?)?)
        }
        Request::FindTable { lakehouse, workspace, schema, name } => {
            daemon.settle()?;
            reply(mirror.find_table(&mirror.lakehouse(&lakehouse, workspace.as_deref())?, schema.as_deref(), &name)?)
        }
        Request::Namespace { parts, lakehouse, workspace } => {
            daemon.settle()?;
            let home = lakehouse.map(|name| mirror.lakehouse(&name, workspace.as_deref())).transpose()?;
            reply(mirror.namespace(&parts, home.as_ref())?)
        }
        Request::Locate { table, dropped } => {
            daemon.settle()?;
            reply(mirror.locate_table(&table, dropped)?)
        }
        Request::Definition { item, kind, workspace } => {
            reply(mirror.definition(workspace.as_deref(), &item, &kind)?)
        }
        Request::EnvironmentConfs { item, workspace } => reply(mirror.environment_confs(workspace.as_deref(), &item)?),
        Request::Token { audience } => reply(mirror.token(&audience)?),
        Request::Secret { vault, name } => reply(mirror.secret(&vault, &name)?),

        Request::Pin { table } => reply(mirror.pin(&table)?),
        Request::Shadows { check_upstream } => reply(daemon.settle().and_then(|()| mirror.shadows(check_upstream))?),
        Request::Discard { only, table } => reply(daemon.changing_all(|| mirror.discard(only, table.as_deref()))?),
        Request::Rewind { table, local_commits } => {
            reply(daemon.changing_all(|| mirror.rewind(&table, local_commits))?)
        }
        Request::EndShadows { clean, as_of } => reply(daemon.changing_all(|| mirror.end_shadows(clean, as_of))?),
        Request::Edits {} => reply(daemon.settle().map(|()| mirror.edits())?),
        Request::Publish { sandbox_dir, targets, dry_run } => {
            reply(daemon.changing_all(|| mirror.publish(&sandbox_dir, &targets, dry_run))?)
        }
        Request::Notices {} => reply(mirror.take_notices()),
        Request::Flush {} => reply(daemon.flush()?),
        Request::Refresh { path: None } => reply(daemon.changing_all(|| mirror.refresh(None))?),
        Request::Refresh { path: Some(path) } => {
            let path = mirror.path(&path)?;
            reply(daemon.changing(&[&path], || mirror.refresh(Some(&path)))?)
        }

        Request::Sync { direction, lakehouse, paths } => reply(daemon.sync(direction, lakehouse.as_deref(), &paths)?),
        Request::Progress {} => reply(mirror.progress()),
        Request::Status {} => reply(daemon.settle().and_then(|()| mirror.status())?),
        Request::Clear { lakehouse, paths, edits } => reply(daemon.clear(lakehouse.as_deref(), &paths, edits)?),
        Request::Fabric(order) => reply(files.fabric.order(order)?),
        Request::ServeCluster {} => reply(&files.cluster.insert(Listener::shared(daemon)?).contact),
        Request::Shutdown {} => reply(daemon.stop()?),
    }
}
