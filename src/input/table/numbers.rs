//! Which cells of a table are numbers, and whether a comma in one marks decimals.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Line;
use crate::{
    error::Result,
    input::{excerpt, json_number},
};

/// A number has no leading zero and no plus sign, so that a file mode or a phone number stays text.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^-?((0|[1-9][0-9]*)([.,][0-9]+)?|\.[0-9]+)([eE][+-]?[0-9]+)?$").expect("the expression is valid")
});
/// A number whose one mark may as well set off thousands.
static MAY_BE_GROUPED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^-?[1-9][0-9]{0,2}[.,][0-9]{3}$").expect("the expression is valid"));
/// A number that surely has thousands set off, such as `1.234,5` or `1,234,567`.
static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"((,[0-9]{3})+\.[0-9]+|([. \u{a0}\u{202f}][0-9]{3})+,[0-9]+|(,[0-9]{3}){2,}|([\u{a0}\u{202f}'][0-9]{3})+(\.[0-9]+)?)";
    Regex::new(&format!(r"^-?[1-9][0-9]{{0,2}}{forms}$")).expect("the expression is valid")
});

pub(super) fn is_number(cell: &str) -> bool {
    NUMBER.is_match(cell)
}

/// The first cell of some form.
#[derive(Clone)]
struct Example {
    line: usize,
    cell: String,
}

/// The numbers with one mark, a point or a comma, that a column has.
#[derive(Clone, Default)]
struct Usage {
    /// The mark cannot be setting off thousands, as in `0,25`.
    sure: Option<Example>,
    doubtful: Option<Example>,
}

impl Usage {
    fn any(&self) -> Option<&Example> {
        self.sure.as_ref().or(self.doubtful.as_ref())
    }
}

#[derive(Clone, Default)]
struct Column {
    points: Usage,
    commas: Usage,
    /// It has a cell such as `0,1,2`, so its commas mark no decimals.
    has_lists: bool,
    has_numbers: bool,
    /// A cell that does not even start with a digit, as a quantity such as `500m` does.
    word: Option<Example>,
}

/// What a table's cells show about its decimal mark.
#[derive(Default)]
pub(super) struct Marks {
    columns: Vec<Column>,
    separator: u8,
    grouped: Option<Example>,
    has_sure_points: bool,
    has_sure_commas: bool,
}

impl Marks {
    pub fn new(columns: usize, separator: u8) -> Self {
        Self { columns: vec![Column::default(); columns], separator, ..Self::default() }
    }

    pub fn note(&mut self, line: &Line) {
        for (column, cell) in self.columns.iter_mut().zip(&line.cells) {
            let example = || Example { line: line.number, cell: cell.clone() };
            if cell.starts_with(|first: char| !first.is_ascii_digit()) && !is_number(cell) {
                column.word.get_or_insert_with(example);
            }
            column.has_numbers = column.has_numbers || is_number(cell);

            if !cell.contains(['.', ',', '\'', '\u{a0}', '\u{202f}']) {
                continue;
            }
            if GROUPED.is_match(cell) {
                self.grouped.get_or_insert_with(example);
            }
            if !is_number(cell) {
                column.has_lists |= cell.contains(',') && cell.split(',').all(is_number) && !GROUPED.is_match(cell);
                continue;
            }

            let has_comma = cell.contains(',');
            let usage = if has_comma { &mut column.commas } else { &mut column.points };
            if MAY_BE_GROUPED.is_match(cell) {
                usage.doubtful.get_or_insert_with(example);
            } else {
                usage.sure.get_or_insert_with(example);
                self.has_sure_commas |= has_comma;
                self.has_sure_points |= !has_comma;
            }
        }
    }

    /// Fails if some cell could be two different numbers.
    pub fn check(&self) -> Result<()> {
        if let Some(grouped) = &self.grouped {
            return refuse(grouped, "has its thousands set off");
        }

        for Column { points, commas, .. } in self.columns.iter().filter(|column| !column.has_lists) {
            if let (Some(point), Some(comma)) = (points.any(), commas.any()) {
                return refuse(comma, &format!("has a comma, and {} on line {} has a point", point.cell, point.line));
            }

            let is_comma_known = commas.sure.is_some() || (self.has_sure_commas && !self.has_sure_points);
            // Spreadsheets write semicolons where the comma marks decimals, and there a point sets off thousands.
            let may_have_decimal_commas =
                self.has_decimal_commas() || (self.separator == b';' && !self.has_sure_points);
            let is_point_known = points.sure.is_some() || !may_have_decimal_commas;
            let unknown = commas.doubtful.iter().filter(|_| !is_comma_known);
            if let Some(example) = unknown.chain(points.doubtful.iter().filter(|_| !is_point_known)).next() {
                return refuse(example, "could have decimals or thousands after its mark");
            }
        }
        Ok(())
    }

    /// A warning of a word in a column of numbers, such as `n/a` or a row of units.
    pub fn warning(&self) -> Option<String> {
        let Example { line, cell } =
            self.columns.iter().filter(|column| column.has_numbers).find_map(|column| column.word.as_ref())?;
        Some(format!("line {line}: {:?} is read as text, in a column that has numbers", excerpt(cell, 60)))
    }

    /// Beside decimal points in a file that commas separate, `"0,1"` is a list.
    fn has_decimal_commas(&self) -> bool {
        self.has_sure_commas && !(self.separator == b',' && self.has_sure_points)
    }

    pub fn value(&self, column: usize, cell: String) -> Value {
        if cell.is_empty() {
            return Value::Null;
        }
        let is_list = cell.contains(',') && (self.columns[column].has_lists || !self.has_decimal_commas());
        if !is_number(&cell) || is_list {
            return cell.into();
        }

        // Digits that no integer can hold are an identifier, which a float would round.
        if !cell.contains(['.', ',', 'e', 'E']) {
            return cell.parse::<i64>().map_or_else(|_| cell.into(), Value::from);
        }
        let number = cell.replace(',', ".").parse().ok().and_then(json_number);
        number.unwrap_or_else(|| cell.into())
    }
}

fn refuse(example: &Example, why: &str) -> Result<()> {
    let line = Line { number: example.line, cells: Vec::new() };
    let error = line.error(format!("{} {why}", example.cell));
    Err(error.hint("save numbers with a decimal point, and without a separator for thousands"))
}
