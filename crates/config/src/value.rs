//! One value as the user wrote it, and its conversions. Files, variables and flags share them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use clap::ValueEnum;

#[derive(Clone, Debug)]
pub(crate) enum Raw {
    /// Any scalar, as text.
    Text(String),
    List(Vec<Raw>),
    Table(Vec<(String, Raw)>),
}

pub(crate) struct Value<'a> {
    pub raw: &'a Raw,
    /// What a relative path starts from: the config file's folder, else the working directory.
    pub base: &'a Path,
    pub home: Option<&'a Path>,
}

/// The error completes a sentence that already names the key and its origin.
pub(crate) type Converted<T> = Result<T, String>;

impl Raw {
    fn text(&self) -> Converted<&str> {
        match self {
            Self::Text(text) => Ok(text),
            Self::List(_) => Err("expected one value, not a list".into()),
            Self::Table(_) => Err("expected one value, not a table".into()),
        }
    }
}

impl Value<'_> {
    pub fn text(&self) -> Converted<String> {
        let text = self.raw.text()?.trim();
        if text.contains(char::is_control) {
            return Err(format!("{text:?} holds a control character; put text with backslashes in 'single quotes'"));
        }
        Ok(text.to_owned())
    }

    /// Empty text means "not set".
    pub fn optional<T>(&self, convert: impl Fn(&Self) -> Converted<T>) -> Converted<Option<T>> {
        if self.text()?.is_empty() { Ok(None) } else { convert(self).map(Some) }
    }

    pub fn boolean(&self) -> Converted<bool> {
        match self.text()?.to_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(true),
            "0" | "false" | "no" | "off" | "" => Ok(false),
            other => Err(format!("expected true or false, not {other:?}")),
        }
    }

    pub fn count(&self) -> Converted<usize> {
        let text = self.text()?;
        text.parse().ok().filter(|&n| n > 0).ok_or_else(|| format!("expected a whole number above 0, not {text:?}"))
    }

    pub fn seconds(&self) -> Converted<Duration> {
        // Far above any use, and far below what overflows when added to a clock.
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        let text = self.text()?;
        let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        duration.filter(|&d| d <= YEAR).ok_or_else(|| format!("expected seconds, from 0 up to a year, not {text:?}"))
    }

    pub fn size(&self) -> Converted<u64> {
        let text = self.text()?;
        match text.parse::<ByteSize>() {
            // Below this, a unit was surely forgotten.
            Ok(size) if size >= ByteSize::mib(1) => Ok(size.as_u64()),
            _ => Err(format!("expected a size of at least 1MiB, such as \"20GiB\", not {text:?}")),
        }
    }

    /// A heap size in the JVM's spelling: `8g`, also written `8 GB` or `8GiB`.
    pub fn heap(&self) -> Converted<String> {
        let text = self.text()?;
        let lower = text.to_lowercase();
        let (number, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
        match (number.parse::<u32>(), unit.trim().trim_end_matches("ib").trim_end_matches('b')) {
            (Ok(number @ 1..), unit @ ("k" | "m" | "g" | "t")) => Ok(format!("{number}{unit}")),
            _ => Err(format!("expected a whole number and a unit, such as \"8g\" or \"1500m\", not {text:?}")),
        }
    }

    pub fn choice<T: ValueEnum>(&self) -> Converted<T> {
        let text = self.text()?;
        T::from_str(&text.replace(['-', '_'], ""), true).map_err(|_| {
            let values = T::value_variants().iter().filter_map(T::to_possible_value);
            let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
            format!("expected one of {}, not {text:?}", names.join(", "))
        })
    }

    /// One address of this machine, with or without a port.
    pub fn address(&self) -> Converted<std::net::SocketAddr> {
        let text = self.text()?;
        let address = text.parse().or_else(|_| text.parse().map(|ip| std::net::SocketAddr::new(ip, 0))).ok();
        address.filter(|address| !address.ip().is_unspecified()).ok_or_else(|| {
            format!("expected one IP address of this machine, such as \"10.0.0.5\" or \"10.0.0.5:7443\", not {text:?}")
        })
    }

    pub fn guid(&self) -> Converted<String> {
        let text = self.text()?;
        guid(&text).ok_or_else(|| format!("{text:?} is not a GUID; a workspace's name goes in workspace.name"))
    }

    /// A name that is safe as one folder on any system.
    pub fn folder_name(&self) -> Converted<String> {
        // Leaves room for a sibling's suffix within the 255 bytes of a file name.
        const LONGEST: usize = 100;
        let text = self.text()?;
        let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if plain && text.len() <= LONGEST && !text.starts_with('.') {
            Ok(text)
        } else {
            Err(format!("use up to {LONGEST} letters, digits, '-', '_' and '.' (not first), not {text:?}"))
        }
    }

    pub fn time(&self) -> Converted<DateTime<Utc>> {
        parse_time(&self.text()?)
    }

    pub fn path(&self) -> Converted<PathBuf> {
        self.absolute(&self.text()?)
    }

    pub fn paths(&self) -> Converted<Vec<PathBuf>> {
        self.list()?.iter().map(|text| self.absolute(text)).collect()
    }

    fn absolute(&self, text: &str) -> Converted<PathBuf> {
        let path = match Path::new(text).strip_prefix("~") {
            Ok(rest) => self.home.ok_or("there is no home folder for ~ to mean; give a full path")?.join(rest),
            Err(_) => self.base.join(text),
        };
        Ok(path.components().collect())
    }

    /// A list, or text with commas.
    pub fn list(&self) -> Converted<Vec<String>> {
        let mut items: Vec<String> = match self.raw {
            Raw::List(items) => items.iter().map(|raw| Value { raw, ..*self }.text()).collect::<Result<_, _>>()?,
            _ => self.text()?.split(',').map(|item| item.trim().to_owned()).collect(),
        };
        items.retain(|item| !item.is_empty());
        Ok(items)
    }

    /// A table of text. Dotted keys need no quotes: TOML nests them, and this joins them again.
    pub fn map(&self) -> Converted<BTreeMap<String, String>> {
        fn flatten(prefix: &str, table: &[(String, Raw)], into: &mut BTreeMap<String, String>) -> Converted<()> {
            for (name, raw) in table {
                let name = format!("{prefix}{name}");
                if let Raw::Table(inner) = raw {
                    flatten(&format!("{name}."), inner, into)?;
                    continue;
                }
                let text = raw.text().map_err(|problem| format!("{name}: {problem}"))?;
                if into.insert(name.clone(), text.to_owned()).is_some() {
                    return Err(format!("{name} is set twice; keep one"));
                }
            }
            Ok(())
        }
        let Raw::Table(table) = self.raw else { return Err("expected a table of names and values".into()) };
        let mut map = BTreeMap::new();
        flatten("", table, &mut map)?;
        Ok(map)
    }
}

/// The GUID in lower case, if `text` is one.
pub fn guid(text: &str) -> Option<String> {
    let has_shape = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    (has_shape && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())).then(|| text.to_ascii_lowercase())
}

/// Reads an ISO 8601 date or time. One without a zone is UTC, as in a Fabric Spark session.
pub fn parse_time(text: &str) -> Result<DateTime<Utc>, String> {
    let iso = text.trim().to_uppercase().replacen(' ', "T", 1);
    let zoned = || iso.parse::<DateTime<Utc>>().ok();
    let zoned_minutes = || DateTime::parse_from_str(&iso, "%Y-%m-%dT%H:%M%#z").ok().map(|time| time.to_utc());
    let naive = || {
        iso.parse::<NaiveDateTime>()
            .or_else(|_| NaiveDateTime::parse_from_str(&iso, "%Y-%m-%dT%H:%M"))
            .or_else(|_| iso.parse::<NaiveDate>().map(|date| date.and_time(NaiveTime::MIN)))
            .ok()
            .map(|time| time.and_utc())
    };
    // Without this, 01-02-24 would be read as a day of the year 1.
    let year_first = iso.find('-') == Some(4);
    let time = zoned().or_else(zoned_minutes).or_else(naive).filter(|_| year_first);
    time.ok_or_else(|| format!("expected a time such as 2026-05-13T02:00:00Z (UTC unless it has a zone), not {text:?}"))
}
