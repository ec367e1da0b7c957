//! Sending a sandbox's changes to OneLake, which happens only when a person asks for it.
//!
//! The sandbox is only read, so its server can go on running. What OneLake already has is recognized by its bytes,
//! so a run that was cut short can be repeated.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use smol_str::SmolStr;

use crate::change::{Afterwards, Appends, OnConflict, Sender, Sending};
use crate::overlay::{Beneath, Entry, Slot, Tree, next_id};
use crate::report::{Progress, Published, ShadowState, Synced};
use crate::shadows::{self, Shadowed};
use crate::store::{Expect, Remote, Version, find};
use crate::{DELTA_LOG, ErrorKind, FileRef, LakePath, Mirror, Result, delta_commit, delta_log, sandbox, tasks};

const RECEIPTS: &str = "published.json";
const PARALLEL_SENDS: usize = tasks::MAX_REQUESTS;

enum Step {
    Put(LakePath, FileRef, Expect),
    Delete(LakePath, std::sync::Arc<Remote>),
    MakeDir(LakePath),
}

/// What is to be done about one table or file.
enum Verdict {
    /// Steps in any order, then steps in this order.
    Send(Vec<Step>, Vec<Step>),
    AlreadySent,
    Refused(String),
}

/// The ETags of the files that were sent, so that a later edit of one may replace it.
struct Receipts {
    file: PathBuf,
    etags: BTreeMap<LakePath, SmolStr>,
}

impl Mirror {
    /// Sends the changes of the sandbox in `sandbox_dir`: all of them, or those of the named tables and paths.
    pub fn publish(&self, sandbox_dir: &Path, targets: &[String], dry_run: bool) -> Result<Published> {
        let sender = self.require_sender("publishing")?;
        let (tree, mut receipts) = (sandbox::inspect(sandbox_dir)?, Receipts::read(sandbox_dir)?);
        let mut tables = shadows::shadowed(&tree);
        tables.retain(|table| !table.commits.is_empty() || table.replaces);
        let mut edits = shadows::edited(&tree);

        let mut published = Published::default();
        let dirs: Vec<_> = tables.iter().map(|table| table.dir.clone()).collect();
        let roots = targets.iter().map(|target| self.table_dir(target, &dirs)).collect::<Result<Vec<_>>>()?;
        for (target, root) in targets.iter().zip(&roots) {
            if !dirs.iter().chain(edits.iter().map(|(path, _)| path)).any(|path| path.starts_with(root)) {
                published.refused.push(format!("{target}: the sandbox holds no change there"));
            }
        }
        let is_named = |path: &LakePath| roots.is_empty() || roots.iter().any(|root| path.starts_with(root));
        tables.retain(|table| is_named(&table.dir));
        edits.retain(|(path, _)| is_named(path));

        // Tables go first, so that a file that records progress never runs ahead of them.
        let names = tables
            .iter()
            .map(|table| self.table_name(&table.dir))
            .chain(edits.iter().map(|(path, _)| self.display_path(path)));
        let mut verdicts = tasks::parallel_map(&tables, PARALLEL_SENDS, |table| self.judge_table(&tree, table));
        verdicts.extend(self.judge_edits(&edits, &receipts));
        let (mut table_steps, mut file_steps) = (Vec::new(), Vec::new());
        for (name, verdict) in names.zip(verdicts) {
            match verdict? {
                Verdict::Refused(why) => published.refused.push(format!("{name}: {why}")),
                Verdict::AlreadySent => published.already_sent.push(name),
                Verdict::Send(files, commits) => {
                    published.bytes += files.iter().chain(&commits).map(Step::size).sum::<u64>();
                    published.sent.push(match (&files[..], commits.len()) {
                        ([Step::Delete(..)], 0) => format!("{name} (delete)"),
                        (_, 0) => name,
                        (_, count) => format!("{name} ({count} commit(s), {} file(s))", files.len()),
                    });
                    if commits.is_empty() { file_steps.extend(files) } else { table_steps.push((files, commits)) }
                }
            }
        }
        if !dry_run && published.refused.is_empty() {
            for (files, commits) in table_steps {
                tasks::try_map(&files, PARALLEL_SENDS, |step| self.take(sender, step, Appends::Needed))?;
                commits.iter().try_for_each(|step| self.take(sender, step, Appends::Needed).map(drop))?;
            }
            self.send_files(sender, &file_steps, Appends::Needed, &mut receipts)?
                .into_iter()
                .collect::<Result<()>>()?;
        }
        Ok(published)
    }

    /// Sends the files that this sandbox added or changed at and below `roots`, as the mount would have. It removes
    /// nothing.
    pub(crate) fn push(&self, roots: &[LakePath], synced: &mut Synced) -> Result<()> {
        let sender = self.require_sender("a push")?;
        self.flush()?;
        let roots = roots.iter().map(|root| self.follow(root)).collect::<Result<Vec<_>>>()?;
        let is_named = |path: &LakePath| roots.iter().any(|root| path.starts_with(root));
        let (tables, mut edits) = {
            let tree = self.edits.tree();
            (shadows::shadowed(&tree), shadows::edited(&tree))
        };
        for table in tables.iter().filter(|table| is_named(&table.dir) && table.state != ShadowState::Read) {
            synced.errors.push(format!("{} is a table; send it with `lsm publish`", self.table_name(&table.dir)));
        }
        edits.retain(|(path, slot)| is_named(path) && !slot.is_whiteout());

        let mut receipts = Receipts::read(&self.sandbox().dir)?;
        let verdicts = self.judge_edits(&edits, &receipts);
        let mut steps = Vec::new();
        for ((path, _), verdict) in edits.iter().zip(verdicts) {
            match verdict? {
                Verdict::Send(files, _) => steps.extend(files),
                Verdict::AlreadySent => synced.skipped += 1,
                Verdict::Refused(why) => synced.errors.push(format!("{path}: {why}")),
            }
        }
        for (step, outcome) in steps.iter().zip(self.send_files(sender, &steps, Appends::NotNeeded, &mut receipts)?) {
            match outcome {
                Ok(()) => (synced.transferred, synced.bytes) = (synced.transferred + 1, synced.bytes + step.size()),
                Err(error) => synced.errors.push(error.message),
            }
        }
        Ok(())
    }

    fn require_sender(&self, what: &str) -> Result<&Sender> {
        self.sender.as_ref().ok_or_else(|| {
            ErrorKind::NotPermitted.because(format!(
                "{what} changes OneLake, so it needs runtime.write_mode (LOCAL_SPARK_WRITE_MODE) to be writethrough"
            ))
        })
    }

    fn judge_table(&self, tree: &Tree, table: &Shadowed) -> Result<Verdict> {
        let refused = |why: &str| Ok(Verdict::Refused(why.into()));
        if table.replaces {
            return refused(
                "it was dropped, renamed or recreated in the sandbox; do that on Fabric, or name the other changes",
            );
        }
        let first = table.last_remote.as_ref().map_or(0, |(version, _)| version + 1);
        if !table.commits.keys().copied().eq(first..first + table.commits.len() as u64) {
            return refused("some of its local commits were removed from its log");
        }
        let log = table.dir.child(DELTA_LOG);
        let upstream = self.listings.snapshot(&log)?.map(|snapshot| snapshot.entries("")).unwrap_or_default();
        let next = delta_log::latest_commit(&upstream).map_or(0, |latest| latest + 1);
        let mut is_ours = match &table.last_remote {
            Some((_, pinned)) if next <= first => {
                next == first && find(&upstream, &pinned.name).is_some_and(|found| found.is(pinned))
            }
            _ => true,
        };
        for version in first..next {
            let theirs = find(&upstream, &delta_log::commit_name(version))
                .map(|entry| Version { dir: log.clone(), entry: entry.clone() });
            is_ours = is_ours
                && match table.commits.get(&version).zip(theirs) {
                    Some((ours, theirs)) => self.same_bytes(&self.payload(&FileRef::of(ours.clone())), &theirs)?,
                    None => false,
                };
        }
        if !is_ours {
            return refused("it has changed on OneLake since it was pinned; discard the shadow and run the work again");
        }

        let put =
            |path, file: &std::sync::Arc<_>| Step::Put(path, FileRef::of(std::sync::Arc::clone(file)), Expect::Absent);
        let commits: Vec<_> = table
            .commits
            .range(next..)
            .map(|(version, file)| put(log.child(&delta_log::commit_name(*version)), file))
            .collect();
        if commits.is_empty() {
            return Ok(Verdict::AlreadySent);
        }
        for commit in table.commits.range(next..).map(|(_, file)| FileRef::of(file.clone())) {
            for url in delta_commit::added_urls(&self.read(&commit, 0, commit.attributes().size as usize)?) {
                if self.is_only_here(&url, table)? {
                    return refused(&format!(
                        "it is a clone that needs {url}, which OneLake lacks; publish its source first"
                    ));
                }
            }
        }
        let mut files = Vec::new();
        for (path, slot) in tree.subtree(&table.extent()).into_iter().filter(|(path, _)| !path.starts_with(&log)) {
            let Some(file) = slot.file() else { continue };
            match self.listings.stat(&path)?.value.zip(path.parent()) {
                None => files.push(put(path, file)),
                Some((entry, dir))
                    if self.same_bytes(
                        &self.payload(&FileRef::of(file.clone())),
                        &Version { dir: dir.clone(), entry: entry.clone() },
                    )? => {}
                Some(_) => return refused(&format!("{path} differs from the file of that name on OneLake")),
            }
        }
        Ok(Verdict::Send(files, commits))
    }

    /// Whether a file that `table` names by its URL would be missing once the table is published.
    fn is_only_here(&self, url: &str, table: &Shadowed) -> Result<bool> {
        match self.path(url) {
            Ok(path) => Ok(!path.starts_with(&table.extent()) && self.listings.stat(&path)?.value.is_none()),
            // Storage of another kind is Fabric's to reach.
            Err(error) if error.kind == ErrorKind::Invalid => Ok(url.starts_with("file:")),
            Err(error) => Err(error),
        }
    }

    /// Goes by new listings, of which one answers for a whole folder.
    fn judge_edits(&self, edits: &[(LakePath, Slot)], receipts: &Receipts) -> Vec<Result<Verdict>> {
        edits.iter().for_each(|(path, _)| self.listings.forget(path));
        tasks::parallel_map(edits, PARALLEL_SENDS, |(path, slot)| self.judge_edit(path, slot, receipts))
    }

    fn judge_edit(&self, path: &LakePath, slot: &Slot, receipts: &Receipts) -> Result<Verdict> {
        let (send, refused) =
            (|step| Ok(Verdict::Send(vec![step], Vec::new())), |why: &str| Ok(Verdict::Refused(why.into())));
        let moves_folder = slot.dir().is_some_and(|dir| matches!(dir.beneath, Beneath::Frozen(_)));
        if moves_folder || slot.base.as_ref().is_some_and(|base| base.is_dir) {
            return refused(
                "a folder that was removed or renamed is never sent; do that on Fabric, or name the other changes",
            );
        }
        let upstream = self.listings.stat(path)?.value;
        let known = [slot.base.as_ref().map(|base| &base.etag), receipts.etags.get(path)];
        let was_seen = upstream.as_ref().map_or(known == [None, None], |found| known.contains(&Some(&found.etag)));
        match (&slot.entry, upstream) {
            (Entry::Symlink { .. }, _) => refused("OneLake cannot store a symlink"),
            (Entry::Whiteout, None) => Ok(Verdict::AlreadySent),
            (Entry::Whiteout, Some(found)) if was_seen => send(Step::Delete(path.clone(), found)),
            (Entry::Dir(_), None) => send(Step::MakeDir(path.clone())),
            (Entry::Dir(_), Some(found)) if found.is_dir => Ok(Verdict::AlreadySent),
            (Entry::File(file), upstream) => {
                let file = FileRef::of(file.clone());
                let is_base = upstream.as_ref().zip(slot.base.as_ref()).is_some_and(|(found, base)| found.is(base));
                let theirs = upstream.clone().zip(path.parent()).map(|(entry, dir)| Version { dir, entry });
                match theirs.filter(|_| !is_base) {
                    Some(theirs) if self.same_bytes(&self.payload(&file), &theirs)? => Ok(Verdict::AlreadySent),
                    _ if was_seen => send(Step::Put(path.clone(), file, Expect::of(upstream.as_deref()))),
                    _ => refused("it was changed on OneLake after the sandbox's edit began"),
                }
            }
            _ => refused("it was changed on OneLake after the sandbox's edit began"),
        }
    }

    fn send_files(
        &self,
        sender: &Sender,
        steps: &[Step],
        appends: Appends,
        receipts: &mut Receipts,
    ) -> Result<Vec<Result<()>>> {
        *self.progress.lock() = Progress {
            files_total: steps.len() as u64,
            bytes_total: steps.iter().map(Step::size).sum(),
            ..Progress::default()
        };
        let outcomes = tasks::parallel_map(steps, PARALLEL_SENDS, |step| self.take(sender, step, appends));
        let outcomes =
            outcomes.into_iter().map(|outcome| outcome.map(|receipt| receipts.etags.extend(receipt))).collect();
        sandbox::write_json(&receipts.file, &receipts.etags)?;
        Ok(outcomes)
    }

    /// Returns the receipt for a file that was stored.
    fn take(&self, sender: &Sender, step: &Step, appends: Appends) -> Result<Option<(LakePath, SmolStr)>> {
        let receipt = match step {
            Step::Put(path, file, expect) => {
                let (on_conflict, afterwards) = (OnConflict::Fail, Afterwards::Version);
                let how = Sending { path, id: next_id(), expect, on_conflict, appends, afterwards };
                let stored = self.send(sender, &self.payload(file), &how)?;
                Some((path.clone(), stored.version().entry.etag.clone()))
            }
            Step::Delete(path, seen) => sender.delete(path, seen, false).map(|()| None)?,
            Step::MakeDir(path) => self.make_dirs(path).map(|()| None)?,
        };
        let mut progress = self.progress.lock();
        (progress.files_done, progress.bytes_done) = (progress.files_done + 1, progress.bytes_done + step.size());
        Ok(receipt)
    }
}

impl Step {
    fn size(&self) -> u64 {
        if let Self::Put(_, file, _) = self { file.attributes().size } else { 0 }
    }
}

impl Receipts {
    fn read(sandbox_dir: &Path) -> Result<Self> {
        let file = sandbox_dir.join(RECEIPTS);
        let etags = if file.exists() { serde_json::from_slice(&std::fs::read(&file)?)? } else { BTreeMap::new() };
        Ok(Self { file, etags })
    }
}
