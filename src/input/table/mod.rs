//! CSV and TSV with a header, as people and spreadsheets save them.
//!
//! A file gives the same rows whatever its separator and its decimal mark. Where it could be read in two ways, the error
//! names the line, since a guess would become a wrong figure.

mod numbers;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use numbers::Marks;
use serde_json::Value;

use crate::{
    error::{Error, Result},
    input::excerpt,
};

const SEPARATORS: [u8; 3] = [b',', b';', b'\t'];
/// The header is looked for among this many lines that are not empty.
const MOST_TITLE_LINES: usize = 10;
/// No text file holds this. It is put after the last line, and a quote that is never closed swallows it.
const END_MARK: &str = "\0";

/// A table that has been checked from its first line to its last. Its rows are made only as they are asked for.
pub(crate) struct Table {
    pub columns: Vec<String>,
    text: String,
    separator: u8,
    header_line: usize,
    marks: Marks,
}

/// A line of the file that is not empty. With a quoted line break, it goes on over further lines.
struct Line {
    number: usize,
    /// They have no spaces around them.
    cells: Vec<String>,
}

impl Table {
    pub fn parse(text: &str) -> Result<Self> {
        let (stated, text) = stated_separator(text);
        let text = format!("{text}\n{END_MARK}");
        let (separator, header) = find_header(&text, stated.as_ref().map_or(&SEPARATORS, std::slice::from_ref))?;

        let mut table =
            Self { columns: names(&header)?, text, separator, header_line: header.number, marks: Marks::default() };
        table.check_is_no_title(&header)?;

        let mut marks = Marks::new(table.columns.len(), separator);
        for line in table.body() {
            let line = line?;
            table.check_shape(&line, &header)?;
            marks.note(&line);
        }

        marks.check()?;
        table.marks = marks;
        Ok(table)
    }

    /// The cells of each row, one for each column. An empty cell is null.
    pub fn rows(&self) -> impl Iterator<Item = Result<Vec<Value>>> {
        self.body().map(|line| {
            let cells = line?.cells.into_iter().take(self.columns.len());
            Ok(cells.enumerate().map(|(column, cell)| self.marks.value(column, cell)).collect())
        })
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.warning_of_title().into_iter().chain(self.marks.warning())
    }

    /// A warning if more was skipped above the header than one line of title. Those lines may have been rows.
    fn warning_of_title(&self) -> Option<String> {
        let above =
            lines(&self.text, self.separator).flatten().take_while(|line| line.number < self.header_line).count();
        (above > 1).then(|| {
            format!("line {} is taken as the header, and the {above} lines above it as a title", self.header_line)
        })
    }

    fn body(&self) -> impl Iterator<Item = Result<Line>> {
        let is_above = |line: &Result<Line>| line.as_ref().is_ok_and(|line| line.number <= self.header_line);
        lines(&self.text, self.separator).skip_while(is_above)
    }

    /// A title such as `Jobs, March` may have as many cells as the table has columns.
    fn check_is_no_title(&self, header: &Line) -> Result<()> {
        let is_prose = header.cells.iter().any(|cell| cell.contains([' ', ':']));
        let start: Vec<Line> = self.body().take(2).collect::<Result<_>>()?;
        if is_prose && starts_with_header(&start) {
            let error =
                header.error(format!("it could be the header, or a title above the one on line {}", start[0].number));
            return Err(error.hint("remove a title, or put it in double quotes"));
        }
        Ok(())
    }

    fn check_shape(&self, line: &Line, header: &Line) -> Result<()> {
        let width = self.columns.len();
        if line.cells.len() < width || line.width() > width {
            let cells = if line.cells.len() < width { line.cells.len() } else { line.width() };
            let error =
                line.error(format!("it has {cells} cells, and the header on line {} has {width}", header.number));
            return Err(error.hint(format!("a cell with {:?} in it needs double quotes", char::from(self.separator))));
        }
        if line.cells[..width] == self.columns {
            return Err(line.error("it repeats the header"));
        }
        Ok(())
    }
}

impl Line {
    /// How many cells it has, leaving out the empty ones with which spreadsheets pad a line.
    fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn has_several_cells(&self) -> bool {
        self.cells.iter().filter(|cell| !cell.is_empty()).count() > 1
    }

    fn error(&self, message: impl Into<String>) -> Error {
        Error::input(message.into()).at(format!("line {}", self.number))
    }
}

/// Takes off a first line such as `sep=;`, by which a file tells Excel its separator. The line's number stays in use.
fn stated_separator(text: &str) -> (Option<u8>, &str) {
    match text.as_bytes() {
        [b's', b'e', b'p', b'=', separator, b'\n', ..] if separator.is_ascii() => (Some(*separator), &text[5..]),
        _ => (None, text),
    }
}

fn lines(text: &str, separator: u8) -> impl Iterator<Item = Result<Line>> {
    let reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());

    reader.into_records().filter_map(|record| {
        let record = match record {
            Ok(record) => record,
            Err(error) => return Some(Err(Error::input(error.to_string()))),
        };

        // The reader gives the place at which it began to look, which is before any empty lines.
        let position = record.position()?;
        let empty_lines = text.as_bytes()[position.byte() as usize..].iter().take_while(|byte| **byte == b'\n').count();
        let line = Line { number: position.line() as usize + empty_lines, cells: record.iter().map(trimmed).collect() };

        if record
            .iter()
            .any(|cell| cell.starts_with(' ') && trimmed(cell).starts_with('"') && cell.matches('"').count() == 1)
        {
            return Some(Err(line.error("a quoted cell with the separator in it must have no space before its quote")));
        }

        match line.cells.last() {
            Some(last) if last.ends_with(END_MARK) && &record[0] != END_MARK => {
                Some(Err(line.error("a quote is never closed")))
            }
            Some(last) if last != END_MARK && line.width() > 0 => Some(Ok(line)),
            _ => None,
        }
    })
}

/// The reader takes a quote as such only at the very start of a cell, and people also write `a, "b"`.
fn trimmed(cell: &str) -> String {
    let text = cell.trim();
    let unquoted = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).filter(|_| cell.starts_with(' '));
    let text = unquoted.unwrap_or(text);

    // Some locales write a typographic minus.
    match text.strip_prefix('\u{2212}') {
        Some(digits) if numbers::is_number(digits) => format!("-{digits}"),
        _ => text.to_owned(),
    }
}

/// A line that is the header if its separator is the file's.
struct Candidate {
    separator: u8,
    header: Line,
    /// The next line has as many cells. A title with a comma in it fails that.
    is_borne_out: bool,
}

/// Whether the first line has only words, and the second a number.
fn starts_with_header(lines: &[Line]) -> bool {
    let [first, second, ..] = lines else { return false };
    let is_word = |cell: &String| cell.starts_with(char::is_alphabetic);
    first.cells[..first.width()].iter().all(is_word) && second.cells.iter().any(|cell| numbers::is_number(cell))
}

/// Whether the first line has several cells, and no wider header follows it.
fn may_be_header(lines: &[Line]) -> bool {
    let [first, below @ ..] = lines else { return false };
    let is_title = starts_with_header(below) && below[0].width() > first.width() && below[1].width() > first.width();
    first.has_several_cells() && !is_title
}

/// The header is the first line with several cells. The lines above it are a title.
fn find_header(text: &str, separators: &[u8]) -> Result<(u8, Line)> {
    let mut candidates = Vec::new();
    for &separator in separators {
        let mut start: Vec<Line> = lines(text, separator).take(MOST_TITLE_LINES + 3).map_while(Result::ok).collect();
        let Some(position) = (0..start.len()).find(|position| may_be_header(&start[*position..])) else { continue };
        let header = start.remove(position);

        let is_borne_out =
            start.get(position).is_some_and(|next| (next.width()..=next.cells.len()).contains(&header.width()));
        candidates.push(Candidate { separator, header, is_borne_out });
    }

    let rank = |candidate: &Candidate| {
        // A row of numbers with decimal commas must not pass for a header.
        let has_number = candidate.header.cells.iter().any(|cell| numbers::is_number(cell));
        (has_number, !candidate.is_borne_out, candidate.header.number, std::cmp::Reverse(candidate.header.width()))
    };
    candidates.sort_by_key(rank);
    if let [best, second, ..] = candidates.as_slice()
        && rank(best) == rank(second)
    {
        let separators = [best, second].map(|candidate| format!("{:?}", char::from(candidate.separator)));
        return Err(best.header.error(format!("the separator could be {}", separators.join(" or "))));
    }

    match candidates.into_iter().next() {
        Some(Candidate { separator, header, is_borne_out }) => {
            let has_title = lines(text, separator)
                .next()
                .is_some_and(|first| first.is_ok_and(|first| first.number < header.number));
            if has_title && !is_borne_out {
                return Err(header.error("it seems to be the header, but no row with as many cells follows it"));
            }
            Ok((separator, header))
        }
        None => only_header(text, separators[0]).map(|header| (separators[0], header)),
    }
}

/// The header of a file with one column, where nothing tells a title from it.
fn only_header(text: &str, separator: u8) -> Result<Line> {
    let mut start: Vec<Line> = lines(text, separator).take(MOST_TITLE_LINES).collect::<Result<_>>()?;
    let is_number = |line: &Line| numbers::is_number(&line.cells[0]);

    match start.as_slice() {
        [] => Err(Error::input("the file is empty, and a table needs a header")),
        [_, second, rest @ ..]
            if !is_number(second)
                && !rest.is_empty()
                && rest.iter().all(|line| line.cells[0].parse::<f64>().is_ok()) =>
        {
            let error = second.error("it could be the header below a title, or the first row");
            Err(error.hint("remove the title, or add a second column"))
        }
        _ => Ok(start.swap_remove(0)),
    }
}

fn names(header: &Line) -> Result<Vec<String>> {
    let names = &header.cells[..header.width()];

    let mut seen = HashSet::new();
    for (column, name) in (1..).zip(names) {
        let shown = excerpt(name, 60);
        if name.is_empty() {
            return Err(header.error(format!("column {column} has no name")));
        }
        if numbers::is_number(name) {
            let error = header.error(format!("{shown} is a number, and a header must name each column"));
            return Err(error.hint("add a header; in a single column, write decimals with a point"));
        }
        if !seen.insert(name) {
            return Err(header.error(format!("two columns are named {shown:?}")));
        }
    }
    Ok(names.to_vec())
}
