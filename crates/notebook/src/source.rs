//! Fabric's Git format: a script whose comments mark the cells.

use serde_json::{Value, json};

use crate::text::pattern;
use crate::{Cell, Fault, Kind, Language, Notebook, metadata};

#[derive(Clone, Copy, PartialEq)]
enum Marker {
    Cell(Kind),
    Metadata,
    Attachments,
}

/// The lines between one marker and the next.
struct Section<'a> {
    lines: &'a [&'a str],
    first_line: usize,
}

/// A cell that starts as a cell magic does, and has a line without the prefix. That makes the magic a comment.
struct BrokenMagic {
    cell: usize,
    line: usize,
    language: Language,
    has_code: bool,
    /// The language in the cell's metadata.
    stated: Option<Language>,
}

struct Parser {
    comment: &'static str,
    bare: Language,
    notebook: Notebook,
    broken: Vec<BrokenMagic>,
}

pub fn parse(text: &str, bare: Language) -> Notebook {
    let comment = match bare {
        Language::SparkSql => "--",
        Language::Scala => "//",
        _ => "#",
    };
    let mut parser = Parser { comment, bare, notebook: Notebook::default(), broken: Vec::new() };
    let lines: Vec<&str> = text.lines().collect();
    let markers: Vec<_> = lines.iter().enumerate().filter_map(|(at, line)| Some((at, parser.marker(line)?))).collect();
    let section = |start: usize, next: usize| Section {
        lines: &lines[start..markers.get(next).map_or(lines.len(), |(at, _)| *at)],
        first_line: start + 1,
    };

    if markers.is_empty() {
        parser.notebook.warnings.push("the file has no cell markers, so it runs as one cell".to_owned());
        parser.code(Kind::Code, &section(0, 0));
    } else {
        parser.warn_of_stray_code(&section(0, 0));
    }
    for (index, &(at, marker)) in markers.iter().enumerate() {
        let section = section(at + 1, index + 1);
        match marker {
            Marker::Cell(Kind::Markdown) => parser.markdown(&section),
            Marker::Cell(kind) => parser.code(kind, &section),
            Marker::Metadata => parser.metadata(&section),
            Marker::Attachments => parser.warn_of_stray_code(&section),
        }
    }
    parser.finish()
}

impl Parser {
    fn marker(&self, line: &str) -> Option<Marker> {
        let name = line.strip_prefix(self.comment)?.trim_end().strip_suffix("********************")?;
        let name = name.strip_suffix(char::is_whitespace)?.split_whitespace().collect::<Vec<_>>().join(" ");
        Some(match name.to_ascii_uppercase().as_str() {
            "CELL" => Marker::Cell(Kind::Code),
            "PARAMETERS CELL" => Marker::Cell(Kind::Parameters),
            "MARKDOWN" => Marker::Cell(Kind::Markdown),
            "METADATA" => Marker::Metadata,
            "ATTACHMENTS" => Marker::Attachments,
            _ => return None,
        })
    }

    /// What follows `# TAG ` on a line. An editor may have trimmed the space from an empty one.
    fn tagged<'a>(&self, line: &'a str, tag: &str) -> Option<&'a str> {
        let rest = line.strip_prefix(self.comment)?.strip_prefix(char::is_whitespace)?.strip_prefix(tag)?;
        if rest.is_empty() { Some(rest) } else { rest.strip_prefix(char::is_whitespace) }
    }

    fn code(&mut self, kind: Kind, section: &Section) {
        // Only when the whole cell has the prefix: code pasted from Databricks keeps it in comments.
        let untagged: Option<Vec<&str>> = section
            .lines
            .iter()
            .map(|line| if line.trim().is_empty() { Some("") } else { self.tagged(line, "MAGIC") })
            .collect();
        if untagged.is_none() {
            self.broken.extend(self.broken_magic(section));
        }
        let lines = untagged.unwrap_or_else(|| section.lines.to_vec());
        self.notebook.cells.push(Cell::new(kind, self.bare, &lines, section.first_line));
    }

    fn broken_magic(&self, section: &Section) -> Option<BrokenMagic> {
        let mut filled = section.lines.iter().enumerate().filter(|(_, line)| !line.trim().is_empty());
        let magic = self.tagged(filled.next()?.1, "MAGIC")?.strip_prefix("%%")?;
        let (at, _) = filled.find(|(_, line)| self.tagged(line, "MAGIC").is_none())?;
        Some(BrokenMagic {
            cell: self.notebook.cells.len(),
            line: section.first_line + at,
            language: Language::of_magic(magic),
            has_code: section.lines.iter().any(|line| self.is_code(line)),
            stated: None,
        })
    }

    fn finish(mut self) -> Notebook {
        for BrokenMagic { cell, line, language, has_code, stated } in self.broken {
            let comment = self.comment;
            let message =
                format!("line {line} does not start with `{comment} MAGIC`, so its cell's magic is a comment");
            // Otherwise it is a cell of the file's own language, in which an old magic was left as a comment.
            let is_meant = match stated {
                Some(stated) if stated != self.bare => true,
                Some(stated) => stated == language && !has_code,
                None => !has_code,
            };
            if is_meant {
                let message = format!("{message}: give the prefix to all of the cell's lines");
                self.notebook.faults.push(Fault { cell: Some(cell), message });
            } else {
                self.notebook.warnings.push(message);
            }
        }
        self.notebook
    }

    fn markdown(&mut self, section: &Section) {
        let lines: Vec<&str> = section
            .lines
            .iter()
            .map(|line| line.strip_prefix(self.comment).map_or(*line, |rest| rest.strip_prefix(' ').unwrap_or(rest)))
            .collect();
        self.warn_of_stray_code(section);
        self.notebook.cells.push(Cell::new(Kind::Markdown, self.bare, &lines, section.first_line));
    }

    fn metadata(&mut self, section: &Section) {
        let text = section.lines.iter().filter_map(|line| self.tagged(line, "META")).collect::<Vec<_>>().join("\n");
        let metadata = match serde_json::from_str(&text) {
            Ok(metadata) => metadata,
            Err(_) if text.trim().is_empty() => Value::Null,
            Err(_) => {
                let line = section.first_line - 1;
                self.notebook
                    .warnings
                    .push(format!("the METADATA at line {line} is not valid JSON (a merge conflict?)"));
                salvage(&text)
            }
        };
        // What follows the last META line was added as code, and is neither JSON that lost its prefix nor prose.
        let end = section.lines.iter().rposition(|line| self.tagged(line, "META").is_some()).map_or(0, |last| last + 1);
        let is_leftover = |line: &str| pattern!(r#"^([<=>|]{7}|\s*["{}\]])"#).is_match(line);
        match section.lines[end..].iter().position(|line| self.is_code(line) && !is_leftover(line)) {
            Some(at) => {
                let message = self.outside_cells(section.first_line + end + at);
                self.notebook.faults.push(Fault { cell: None, message });
            }
            None => self.warn_of_stray_code(section),
        }
        if let Some(broken) = self.broken.last_mut().filter(|broken| broken.cell + 1 == self.notebook.cells.len()) {
            broken.stated = metadata::text(&metadata, "/language").and_then(Language::named);
        }
        // A conflict can keep both sides' keys and still parse, so any `true` freezes the cell.
        let frozen =
            metadata::is_frozen(&metadata) || pattern!(r#"(?i)"frozen"\s*:\s*true"#).is_match(&section.lines.concat());
        match self.notebook.cells.last_mut() {
            Some(cell) => cell.frozen |= frozen,
            None => self.bare = metadata::apply(&mut self.notebook, &metadata).unwrap_or(self.bare),
        }
    }

    fn is_code(&self, line: &str) -> bool {
        !line.trim().is_empty() && !line.trim_start().starts_with(self.comment)
    }

    fn outside_cells(&self, line: usize) -> String {
        format!("line {line} is outside every code cell: put `{} CELL ********************` above it", self.comment)
    }

    fn warn_of_stray_code(&mut self, section: &Section) {
        if let Some(at) = section.lines.iter().position(|line| self.is_code(line)) {
            self.notebook.warnings.push(format!("{} if it should run", self.outside_cells(section.first_line + at)));
        }
    }
}

/// The kernel and the default lakehouse's name from broken JSON, where it gives only one of each.
fn salvage(text: &str) -> Value {
    let only = |pattern: &regex::Regex| {
        let mut values = pattern.captures_iter(text).map(|found| found[1].to_owned());
        values.next().filter(|first| values.all(|other| other == *first))
    };
    json!({
        "kernel_info": {"name": only(pattern!(r#""kernel_info"\s*:\s*\{\s*"name"\s*:\s*"([^"]*)""#))},
        "dependencies": {
            "lakehouse": {"default_lakehouse_name": only(pattern!(r#""default_lakehouse_name"\s*:\s*"([^"]*)""#))}
        },
    })
}
