//! Reading a folder in several calls, without `opendir`.
//!
//! An offset names a listing and a place in it, so a program that changes a folder while it reads it, as `rm -r`
//! does, still meets each name once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fuser::{FileType, Generation, INodeNo, ReplyDirectoryPlus};
use lsm_mirror::{ErrorKind, Location, Result};

use super::attributes::kind_of;
use super::inodes::{Found, Stale};
use super::volume::Volume;

const PLACE_BITS: u32 = 32;
/// `.` and `..`.
const DOTS: usize = 2;
/// A program may be reading an earlier listing from the kernel's cache, which we do not see.
const ALWAYS_KEPT: usize = 8;
const UNFINISHED_KEPT_FOR: Duration = Duration::from_secs(3600);
const MAX_KEPT: usize = 256;
/// Stands for the number of an inode that the kernel does not have.
const UNKNOWN_INODE: u64 = u32::MAX as u64;

/// The latest is last.
#[derive(Default)]
pub(super) struct Listings(Vec<Listing>);

struct Listing {
    id: u64,
    names: Arc<[(Arc<str>, FileType)]>,
    /// What the names stand for, while that is known to hold.
    found: Option<Arc<[Found]>>,
    fresh_until: Instant,
    readers: u32,
    used: Instant,
}

impl Listings {
    pub fn outdate(&mut self) {
        self.0.iter_mut().for_each(|listing| listing.found = None);
    }

    fn begin(&mut self, names: Arc<[(Arc<str>, FileType)]>, found: Arc<[Found]>, fresh_until: Instant) -> u64 {
        self.outdate();
        let (id, readers) = match self.0.pop_if(|latest| latest.names == names) {
            Some(same) => (same.id, same.readers),
            None => (self.0.last().map_or(0, |latest| (latest.id + 1) % (1 << 30)), 0),
        };
        self.0.push(Listing { id, names, found: Some(found), fresh_until, readers: readers + 1, used: Instant::now() });
        let mut newer = self.0.len();
        self.0.retain(|listing| {
            newer -= 1;
            newer < ALWAYS_KEPT
                || (newer < MAX_KEPT && listing.readers > 0 && listing.used.elapsed() < UNFINISHED_KEPT_FOR)
        });
        id
    }
}

impl Volume {
    pub fn read_dir(&self, ino: u64, offset: u64, reply: &mut ReplyDirectoryPlus) -> Result<()> {
        let id = if offset == 0 { self.begin_listing(ino)? } else { offset >> PLACE_BITS };
        let first = (offset % (1 << PLACE_BITS)) as usize;
        let mut inodes = self.inodes.lock();
        let listing = inodes.dir(ino)?.listings.0.iter_mut().find(|listing| listing.id == id);
        let listing =
            listing.ok_or_else(|| ErrorKind::Stale.because("a folder changed too often while it was being read"))?;
        listing.used = Instant::now();
        let (names, found, fresh_until) = (listing.names.clone(), listing.found.clone(), listing.fresh_until);
        let ttl = fresh_until.saturating_duration_since(Instant::now());

        if first >= names.len() + DOTS {
            listing.readers = listing.readers.saturating_sub(1);
            listing.found.take_if(|_| listing.readers == 0);
            drop(inodes);
            // Only now has the kernel put all of it in its cache, so only now can all of it be taken back.
            if ttl.is_zero() || found.is_none() {
                self.forgetter.now(vec![Stale::Inode(ino)]);
            }
            return Ok(());
        }
        for place in first..names.len() + DOTS {
            let next = id << PLACE_BITS | (place as u64 + 1);
            let Some(index) = place.checked_sub(DOTS) else {
                let (name, dot) = if place == 0 { (".", ino) } else { ("..", inodes.parent(ino).unwrap_or(ino)) };
                if reply.add_without_attr(INodeNo(dot), next, FileType::Directory, name) {
                    break;
                }
                continue;
            };
            let (name, kind) = &names[index];
            let found = found.as_ref().map(|found| &found[index]);
            // A name that cannot be entered is still listed. Looking it up says what is wrong.
            let entered = found.and_then(|found| Some((inodes.enter(ino, name, found, false).ok()??, found)));
            let is_full = match entered {
                Some((child, found)) => {
                    let (attributes, attribute_ttl) = self.describe(&inodes, child, found, ttl);
                    let is_full = reply.add_with_ttls(next, &**name, &attribute_ttl, &ttl, &attributes, Generation(0));
                    if is_full {
                        inodes.forget(child, 1);
                    }
                    is_full
                }
                None => reply.add_without_attr(
                    INodeNo(inodes.child(ino, name).unwrap_or(UNKNOWN_INODE)),
                    next,
                    *kind,
                    &**name,
                ),
            };
            if is_full {
                break;
            }
        }
        Ok(())
    }

    fn begin_listing(&self, ino: u64) -> Result<u64> {
        let mut inodes = self.inodes.lock();
        let (era, location) = (inodes.era, inodes.dir(ino)?.location.clone());
        drop(inodes);
        let (children, fresh_until): (Vec<(Arc<str>, Found)>, _) = match &location {
            Location::Lake(dir) => {
                self.mirror.touch(dir)?;
                let seen = self.mirror.list(dir)?;
                (seen.value.into_iter().map(|(name, node)| (name, Found::Node(node))).collect(), seen.fresh_until)
            }
            above => {
                let branches =
                    self.mirror.branches(above)?.into_iter().map(|(name, branch)| (name.into(), branch.into()));
                (branches.collect(), self.fresh_from_now())
            }
        };
        let names = children.iter().map(|(name, found)| (name.clone(), kind_of(found))).collect();
        let found = children.into_iter().map(|(_, found)| found).collect();

        let mut inodes = self.inodes.lock();
        let fresh_until = if inodes.era == era { fresh_until } else { Instant::now() };
        // The kernel would keep a folder's entries for ever.
        self.forgetter.at(fresh_until, ino);
        Ok(inodes.dir(ino)?.listings.begin(names, found, fresh_until))
    }
}
