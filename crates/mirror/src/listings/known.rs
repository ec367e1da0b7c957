//! What is known of one folder, and since when.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Seen;
use crate::store::{Entries, Reach, Remote, find};

/// To find one name we list this many, which costs about as much as asking for the name and answers its neighbours.
const FIRST_PAGE: usize = 500;
/// After this many questions about single names in a large folder, listing all of it is the better bet.
const QUESTIONS_BEFORE_LISTING: usize = 32;

#[derive(Default)]
pub(super) struct Known {
    pub listing: Option<Listing>,
    /// What was learned of single names after the listing, and when.
    pub facts: BTreeMap<Arc<str>, (Instant, Option<Arc<Remote>>)>,
    pub questions: usize,
    /// For a `_delta_log`.
    pub had_commits_at: Option<Instant>,
}

#[derive(Clone)]
pub(super) struct Listing {
    pub asked_at: Instant,
    /// `None` if there is no such folder.
    pub entries: Option<Entries>,
    pub complete: bool,
}

impl Known {
    pub fn answer(&self, name: &str, oldest: Oldest) -> Option<(Instant, Option<Arc<Remote>>)> {
        let from_listing = || {
            let listing = self.listing.as_ref()?;
            let found = listing.entries.as_ref().and_then(|entries| find(entries, name)).cloned();
            (found.is_some() || listing.complete).then_some((listing.asked_at, found))
        };
        self.facts.get(name).cloned().or_else(from_listing).filter(|(at, _)| oldest.admits(*at))
    }

    /// The listing with the facts applied, and when it was asked for. `None` if there is no such folder.
    pub fn merged(&self) -> Option<Seen<Entries>> {
        let listing = self.listing.as_ref()?;
        let mut entries = listing.entries.clone()?;
        if !self.facts.is_empty() {
            let listed = entries.iter().filter(|entry| !self.facts.contains_key(&entry.name));
            let mut all: Vec<_> =
                listed.chain(self.facts.values().filter_map(|(_, entry)| entry.as_ref())).cloned().collect();
            all.sort_by(|a, b| a.name.cmp(&b.name));
            entries = all.into();
        }
        Some(Seen { value: entries, fresh_until: listing.asked_at })
    }

    /// How much to list for a name that is not known, or `None` to ask for that name alone.
    pub fn worth_listing(&mut self, oldest: Oldest) -> Option<Reach> {
        let Some(listing) = self.listing.as_ref().filter(|listing| oldest.admits(listing.asked_at)) else {
            return Some(Reach::FirstPage(FIRST_PAGE));
        };
        self.questions += 1;
        let is_small = listing.entries.as_ref().is_none_or(|entries| entries.len() < FIRST_PAGE);
        (is_small || self.questions > QUESTIONS_BEFORE_LISTING).then_some(Reach::Children)
    }

    pub fn doubting_absences(&self) -> Self {
        let listing = self.listing.clone().filter(|listing| listing.entries.is_some());
        let mut facts = self.facts.clone();
        let is_listed =
            |name: &str| listing.iter().flat_map(|listing| &listing.entries).any(|all| find(all, name).is_some());
        facts.retain(|name, (_, entry)| entry.is_some() || is_listed(name));
        Self { listing: listing.map(|listing| Listing { complete: false, ..listing }), facts, ..Self::default() }
    }

    pub fn is_useful(&self, oldest: Oldest) -> bool {
        let times = self.listing.iter().map(|listing| listing.asked_at).chain(self.had_commits_at);
        times.chain(self.facts.values().map(|(at, _)| *at)).any(|at| oldest.admits(at))
    }
}

/// The age limit of an answer, fixed when the question is put so that waiting cannot spoil a shared reply.
#[derive(Clone, Copy)]
pub(super) struct Oldest(pub Option<Instant>);

impl Oldest {
    pub fn new(ttl: Duration) -> Self {
        Self(Instant::now().checked_sub(ttl))
    }

    pub fn admits(self, asked_at: Instant) -> bool {
        self.0.is_none_or(|oldest| asked_at >= oldest)
    }
}
