//! ProjFS over NTFS, in memory, after Microsoft's documentation and EdenFS's account of its traps.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use lsm_mirror::{ErrorKind, Node, Result};
use parking_lot::Mutex;

use super::folders::split;
use super::provider::{Hydration, Intent, Provider};
use super::volume::{Form, Version, Volume};
use crate::intake::join;
use crate::intake::ledger::{Real, Stamp};

#[derive(Clone, PartialEq)]
enum Body {
    Dir,
    Tombstone,
    Promised(Version, u64),
    Bytes(Vec<u8>),
}

#[derive(Clone)]
struct Item {
    name: String,
    body: Body,
    form: Form,
    number: u64,
    changed: u64,
}

#[derive(Default)]
pub(super) struct Simulated {
    /// By key in upper case.
    items: Mutex<BTreeMap<String, Item>>,
    clock: AtomicU64,
    pub provider: Mutex<Weak<Provider>>,
    /// Not delivered yet: each key, and whether it was left empty.
    pub notices: Mutex<Vec<(String, bool)>>,
    /// How often the presenter has looked at the disk or compared names.
    pub steps: AtomicUsize,
    /// A program has this file open.
    pub held: Mutex<Option<String>>,
}

/// What programs do.
impl Simulated {
    pub fn list(&self, dir: &str) -> Result<Vec<(String, bool)>> {
        let mut found = BTreeMap::new();
        if dir.is_empty() || self.reach(dir)?.form != Form::Full {
            let (mut pass, mut last) = (self.provider()?.enumerate(dir)?, None::<String>);
            loop {
                // A buffer with room for two.
                let mut room = 2;
                pass.resume(self, false, "*", |entry| {
                    room = usize::checked_sub(room, 1).ok_or("the buffer is full")?;
                    let previous = last.replace(entry.spelling.clone());
                    assert!(previous.is_none_or(|previous| self.compare(&previous, &entry.spelling).is_lt()));
                    found.insert(entry.spelling.to_uppercase(), (entry.spelling.clone(), entry.node.is_dir()));
                    Ok(())
                })
                .map_err(|refusal: &str| ErrorKind::Io.because(refusal))?;
                if room == 2 {
                    break;
                }
            }
        }
        for item in self.children(dir) {
            match item.body {
                Body::Tombstone => found.remove(&item.name.to_uppercase()),
                body => found.insert(item.name.to_uppercase(), (item.name, body == Body::Dir)),
            };
        }
        Ok(found.into_values().collect())
    }

    pub fn read(&self, key: &str) -> Result<Vec<u8>> {
        self.read_as(key, false)
    }

    fn read_as(&self, key: &str, is_ours: bool) -> Result<Vec<u8>> {
        let item = self.reach(key)?;
        match item.body {
            Body::Bytes(bytes) => Ok(bytes),
            Body::Promised(version, size) => {
                let mut bytes = Vec::new();
                self.provider()?.hydrate(
                    &Hydration { version, range: 0..size, is_ours },
                    &AtomicBool::new(false),
                    |offset, chunk| {
                        assert_eq!(offset, bytes.len() as u64);
                        bytes.extend(chunk);
                        Ok(())
                    },
                )?;
                self.set(key, Item { body: Body::Bytes(bytes.clone()), changed: self.tick(), ..item });
                Ok(bytes)
            }
            _ => Err(ErrorKind::IsADirectory.because(key)),
        }
    }

    pub fn write(&self, key: &str, bytes: &[u8]) -> Result<()> {
        let item = match self.reach(key) {
            Ok(item) if item.form == Form::Full => item,
            Ok(item) => self.provider()?.allow(key, Intent::Write).map(|()| item)?,
            Err(_) => self.new_item(key, Body::Dir, Form::Full),
        };
        self.set(key, Item { body: Body::Bytes(bytes.into()), form: Form::Full, changed: self.tick(), ..item });
        self.notices.lock().push((key.into(), false));
        Ok(())
    }

    pub fn make_dir(&self, key: &str) {
        assert!(self.reach(key).is_err(), "{key} exists");
        self.set(key, self.new_item(key, Body::Dir, Form::Full));
        self.notices.lock().push((key.into(), false));
    }

    pub fn remove(&self, key: &str) -> Result<()> {
        if self.reach(key)?.body == Body::Dir {
            self.list(key)?.iter().try_for_each(|(name, _)| self.remove(&join(key, name)))?;
        }
        self.provider().map_or(Ok(()), |provider| provider.allow(key, Intent::Remove))?;
        self.vacate(key);
        Ok(())
    }

    /// Placeholders keep their version and get no bytes. A folder must be full.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let (item, _) = (self.reach(from)?, self.reach(to));
        if item.body == Body::Dir && item.form != Form::Full {
            return Err(ErrorKind::NotPermitted.because("a placeholder folder cannot be renamed"));
        }
        self.provider().map_or(Ok(()), |provider| provider.allow(from, Intent::Rename(to)))?;
        let below = self.vacate(from);
        let form = if item.form == Form::Full { Form::Full } else { Form::Dirty };
        self.set(to, Item { name: split(to).1.into(), form, changed: self.tick(), ..item });
        below.into_iter().for_each(|(key, item)| self.set(&[to, &key[from.len()..]].concat(), item));
        self.notices.lock().push((to.into(), false));
        Ok(())
    }

    /// As opening does, name by name.
    pub fn stat(&self, key: &str) -> Result<()> {
        self.reach(key).map(drop)
    }

    /// As a power cut may.
    pub fn lose(&self, key: &str) {
        self.take_tree(key);
    }

    fn reach(&self, key: &str) -> Result<Item> {
        let dir = split(key).0;
        let is_projected = dir.is_empty() || self.reach(dir)?.form != Form::Full;
        if self.get(key).is_none() && is_projected {
            self.provider()?.place(key)?;
        }
        self.get(key).filter(|item| item.body != Body::Tombstone).ok_or_else(|| ErrorKind::NotFound.because(key))
    }

    /// Returns what was below it.
    fn vacate(&self, key: &str) -> Vec<(String, Item)> {
        let below = self.take_tree(key);
        let is_projected = self.get(split(key).0).is_none_or(|dir| dir.form != Form::Full);
        if is_projected && self.provider().is_ok_and(|provider| provider.has(key).unwrap()) {
            self.set(key, self.new_item(key, Body::Tombstone, Form::Dirty));
        }
        self.notices.lock().push((key.into(), true));
        below
    }

    fn take_tree(&self, key: &str) -> Vec<(String, Item)> {
        let (mut items, key) = (self.items.lock(), key.to_uppercase());
        items.remove(&key);
        // `0` follows `/`.
        items.extract_if(format!("{key}/")..format!("{key}0"), |_, _| true).collect()
    }

    fn children(&self, dir: &str) -> Vec<Item> {
        let (items, dir) = (self.items.lock(), dir.to_uppercase());
        let start = if dir.is_empty() { String::new() } else { format!("{dir}/") };
        let below = items.range(start.clone()..).take_while(|(key, _)| key.starts_with(&start));
        below.filter(|(key, _)| split(key).0 == dir).map(|(_, item)| item.clone()).collect()
    }

    fn get(&self, key: &str) -> Option<Item> {
        self.items.lock().get(&key.to_uppercase()).cloned()
    }

    fn set(&self, key: &str, item: Item) {
        assert!(!lsm_mirror::windows_names::is_forbidden(&item.name), "{key}");
        self.items.lock().insert(key.to_uppercase(), item);
    }

    fn new_item(&self, key: &str, body: Body, form: Form) -> Item {
        Item { name: split(key).1.into(), body, form, number: self.tick(), changed: self.tick() }
    }

    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Relaxed) + 1
    }

    fn provider(&self) -> Result<Arc<Provider>> {
        self.provider.lock().upgrade().ok_or_else(|| ErrorKind::Unavailable.because("no provider is running"))
    }
}

impl Volume for Simulated {
    fn look(&self, key: &str) -> Result<(Real, Form)> {
        self.steps.fetch_add(1, Relaxed);
        let Some(item) = self.get(key).filter(|item| item.name == split(key).1) else {
            return Ok((if key.is_empty() { Real::Dir } else { Real::Nothing }, Form::Placeholder));
        };
        let file = |size| Real::File(Stamp::made_up(size, item.number, item.changed as i64));
        let real = match &item.body {
            Body::Dir => Real::Dir,
            Body::Tombstone => Real::Nothing,
            Body::Promised(_, size) => file(*size),
            Body::Bytes(bytes) => file(bytes.len() as u64),
        };
        Ok((real, item.form))
    }

    fn names(&self, key: &str) -> Result<Vec<String>> {
        Ok(self.children(key).into_iter().filter(|item| item.body != Body::Tombstone).map(|item| item.name).collect())
    }

    fn is_tombstone(&self, key: &str) -> bool {
        self.get(key).is_some_and(|item| item.body == Body::Tombstone)
    }

    fn has_writer(&self, key: &str) -> bool {
        self.held.lock().as_deref() == Some(key)
    }

    fn open(&self, key: &str) -> Result<Option<File>> {
        let mut file = tempfile::tempfile()?;
        // ProjFS keeps a provider's reasons from the reader.
        let bytes = self.read_as(key, true).map_err(|_| ErrorKind::Io.because("an internal error occurred"))?;
        file.write_all(&bytes)?;
        Ok(Some(file))
    }

    fn write_placeholder(&self, key: &str, node: &Node, version: Version) -> Result<()> {
        assert!(self.get(key).is_none(), "{key} is on disk");
        let body = if node.is_dir() { Body::Dir } else { Body::Promised(version, node.attributes().size) };
        self.set(key, self.new_item(key, body, Form::Placeholder));
        Ok(())
    }

    fn forget(&self, key: &str, form: Form) -> Result<()> {
        if self.get(key).is_none_or(|item| item.form != form) || !self.children(key).is_empty() || self.has_writer(key)
        {
            return Err(ErrorKind::Io.because("it is in use"));
        }
        self.take_tree(key);
        Ok(())
    }

    fn forget_tombstone(&self, key: &str) -> Result<()> {
        self.forget(key, Form::Dirty)
    }

    fn project_into(&self, key: &str) -> Result<()> {
        self.set(key, Item { form: Form::Dirty, ..self.reach(key)? });
        Ok(())
    }

    fn compare(&self, a: &str, b: &str) -> Ordering {
        self.steps.fetch_add(1, Relaxed);
        a.to_uppercase().cmp(&b.to_uppercase())
    }

    fn matches(&self, name: &str, pattern: &str) -> bool {
        pattern.strip_prefix('*').map_or(self.compare(name, pattern).is_eq(), |ending| name.ends_with(ending))
    }
}
