//! Paged walks of a folder, which DFS and Blob share.

use std::collections::VecDeque;
use std::vec;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;

use crate::location::Location;
use crate::reply::{Failure, Outcome};
use crate::storage::Version;
use crate::world::World;

/// Paused walks to keep: more than a client has requests in flight. Any other is rebuilt from its token.
const PAUSED_WALKS: usize = 128;

pub struct Entry {
    pub location: Location,
    pub version: Version,
}

pub struct Query<'a> {
    pub folder: &'a Location,
    pub recursive: bool,
    /// Only top-level names that start with this.
    pub prefix: &'a str,
    /// The first path to give, relative to the folder.
    pub from: &'a str,
    pub max_results: Option<usize>,
    pub token: Option<&'a str>,
}

pub struct Page {
    pub entries: Vec<Entry>,
    pub token: Option<String>,
}

/// Walks paused between pages, by token, so that a huge folder is read once and not once per page.
#[derive(Default)]
pub struct Cursors(Mutex<VecDeque<(String, Walk)>>);

/// Where a paged listing goes on. The marks make the encoded token hold `+` and `/`, which a client must escape.
pub struct Token {
    /// The page before this one was left empty.
    pub after_empty_page: bool,
    /// Tells apart listings that paused at the same position.
    walk: u64,
    pub position: String,
}

impl Token {
    const MARKS: &str = ">>>???";

    pub fn at(position: String) -> Self {
        Self { after_empty_page: false, walk: rand::random(), position }
    }

    pub fn encode(&self) -> String {
        BASE64_STANDARD.encode(format!("{}{} {} {}", Self::MARKS, self.after_empty_page, self.walk, self.position))
    }

    pub fn decode(token: &str) -> Outcome<Self> {
        let decode = || {
            let text = String::from_utf8(BASE64_STANDARD.decode(token).ok()?).ok()?;
            let mut fields = text.strip_prefix(Self::MARKS)?.splitn(3, ' ');
            let (after_empty_page, walk) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
            Some(Self { after_empty_page, walk, position: fields.next()?.into() })
        };
        decode().ok_or(Failure::new(400, "InvalidQueryParameterValue", "The continuation token is invalid."))
    }

    /// The token of an empty page, if one is due before the page that this token asks for.
    pub fn empty_page(&self, world: &World) -> Option<String> {
        (world.options().empty_pages && !self.after_empty_page)
            .then(|| Self { after_empty_page: true, walk: self.walk, position: self.position.clone() }.encode())
    }

    fn key(&self) -> String {
        format!("{} {}", self.walk, self.position)
    }
}

pub fn page(world: &World, query: &Query) -> Outcome<Page> {
    let options = world.options();
    if query.max_results == Some(0) {
        return Err(Failure::new(400, "OutOfRangeQueryParameterValue", "maxResults must be positive."));
    }
    let token = query.token.map_or_else(|| Ok(Token::at(query.from.into())), Token::decode)?;
    if let Some(token) = token.empty_page(world) {
        return Ok(Page { entries: Vec::new(), token: Some(token) });
    }
    let paused = {
        let (mut cursors, key) = (world.cursors.0.lock(), token.key());
        cursors.iter().position(|(paused, _)| *paused == key).and_then(|index| cursors.remove(index))
    };
    let mut walk = paused.map_or_else(|| Walk::new(query, &token.position, options.list_into_shortcuts), |(_, w)| w);
    let size = query.max_results.unwrap_or(usize::MAX).min(options.page_size);
    let entries = walk.by_ref().take(size).collect();
    let Some(position) = walk.position(query.folder) else { return Ok(Page { entries, token: None }) };
    let token = Token::at(position);
    let mut cursors = world.cursors.0.lock();
    cursors.truncate(PAUSED_WALKS - 1);
    cursors.push_front((token.key(), walk));
    Ok(Page { entries, token: Some(token.encode()) })
}

/// Depth first, in name order, each folder before its contents.
struct Walk {
    /// The open folders, with the names still to come in each.
    stack: Vec<(Location, vec::IntoIter<String>)>,
    recursive: bool,
    into_shortcuts: bool,
}

impl Walk {
    fn new(query: &Query, from: &str, into_shortcuts: bool) -> Self {
        let mut walk = Self { stack: Vec::new(), recursive: query.recursive, into_shortcuts };
        let (mut folder, mut prefix, mut from) = (query.folder.clone(), query.prefix, from);
        loop {
            let (first, rest) = from.split_once('/').unwrap_or((from, ""));
            let mut names = folder.children();
            // When the position is inside `first`, that folder itself was given earlier.
            names
                .retain(|name| name.starts_with(prefix) && (name.as_str() > first || rest.is_empty() && name == first));
            let inner = folder.child(first).ok().filter(|inner| !rest.is_empty() && walk.enters(inner));
            walk.stack.push((folder, names.into_iter()));
            let Some(inner) = inner else { return walk };
            (folder, prefix, from) = (inner, "", rest);
        }
    }

    fn enters(&self, folder: &Location) -> bool {
        self.recursive && (self.into_shortcuts || !folder.is_shortcut())
    }

    /// The next path, relative to `top`.
    fn position(&self, top: &Location) -> Option<String> {
        let (folder, name) = self.stack.iter().rev().find_map(|(at, names)| Some((at, names.as_slice().first()?)))?;
        let below_top = folder.name.get(top.name.len()..)?;
        Some(format!("{below_top}/{name}").trim_start_matches('/').into())
    }
}

impl Iterator for Walk {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        loop {
            let (folder, names) = self.stack.last_mut()?;
            let Some(name) = names.next() else {
                self.stack.pop();
                continue;
            };
            // Whatever went away since its folder was read is left out.
            let Ok(location) = folder.child(&name) else { continue };
            let Some(version) = location.version() else { continue };
            if version.is_folder && self.enters(&location) {
                self.stack.push((location.clone(), location.children().into_iter()));
            }
            return Some(Entry { location, version });
        }
    }
}
