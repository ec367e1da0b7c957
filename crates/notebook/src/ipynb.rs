//! Jupyter's format, as Fabric exports it.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Cell, Kind, Language, Notebook, metadata, text};

#[derive(Deserialize)]
struct File<'a> {
    #[serde(borrow)]
    cells: Vec<FileCell<'a>>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct FileCell<'a> {
    cell_type: String,
    /// Left unparsed, since where it lies in the file gives the cell's line.
    #[serde(borrow)]
    source: Option<&'a RawValue>,
    #[serde(default)]
    metadata: Value,
}

/// Finds the lines of slices of one text, which must be asked for in order.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl LineCounter<'_> {
    fn line_of(&mut self, slice: &str) -> usize {
        let offset = slice.as_ptr() as usize - self.text.as_ptr() as usize;
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        self.line
    }
}

pub fn parse(text: &str) -> serde_json::Result<Notebook> {
    let file: File = serde_json::from_str(text)?;
    let mut notebook = Notebook::default();
    let of_kernel = metadata::apply(&mut notebook, &file.metadata);
    let of_notebook = language(&file.metadata).unwrap_or(Language::Python);
    let mut counter = LineCounter { text, offset: 0, line: 1 };
    for cell in &file.cells {
        let bare = of_kernel.or_else(|| language(&cell.metadata)).unwrap_or(of_notebook);
        notebook.cells.push(read_cell(cell, bare, &mut counter)?);
    }
    Ok(notebook)
}

fn language(metadata: &Value) -> Option<Language> {
    ["/microsoft/language", "/language_info/name"]
        .iter()
        .find_map(|pointer| Language::named(metadata::text(metadata, pointer)?))
}

fn read_cell(cell: &FileCell, bare: Language, counter: &mut LineCounter) -> serde_json::Result<Cell> {
    let pieces: Vec<&RawValue> = match cell.source {
        Some(list) if list.get().starts_with('[') => serde_json::from_str(list.get())?,
        other => other.into_iter().collect(),
    };
    let piece_lines: Vec<usize> = pieces.iter().map(|piece| counter.line_of(piece.get())).collect();
    let joined: String =
        pieces.iter().map(|piece| serde_json::from_str::<String>(piece.get())).collect::<Result<_, _>>()?;
    let source = text::normalize(&joined);
    let lines: Vec<&str> = source.lines().collect();

    let is_parameters = |tag: &Value| tag.as_str().is_some_and(|tag| tag.eq_ignore_ascii_case("parameters"));
    let kind = match cell.metadata["tags"].as_array() {
        _ if !cell.cell_type.eq_ignore_ascii_case("code") => Kind::Markdown,
        Some(tags) if tags.iter().any(is_parameters) => Kind::Parameters,
        _ => Kind::Code,
    };
    let first_line = piece_lines.first().copied().unwrap_or(counter.line);
    let keeps_lines = lines.len() <= pieces.len() && piece_lines.iter().zip(first_line..).all(|(at, next)| *at == next);
    let read = Cell::new(kind, bare, &lines, first_line);
    let line = if keeps_lines { read.line } else { first_line };
    Ok(Cell { line, keeps_lines, frozen: metadata::is_frozen(&cell.metadata), ..read })
}
