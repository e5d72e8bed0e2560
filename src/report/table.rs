//! Tables in plain text.

use crate::input::controls::escape_line;

/// One long name makes its column no wider than this, and overhangs instead.
const WIDEST_COLUMN: usize = 200;
/// Where room is short, these are left out if they have nothing to show.
const SPARE_COLUMNS: [&str; 2] = ["errors", "unfinished"];
const GAP: usize = 2;

type Lines = Vec<Vec<String>>;

/// Aligns the first column to the left and the others to the right.
///
/// To fit a terminal of `width` columns, a name that is too long gets a line of its own.
pub(crate) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>, width: Option<usize>) -> String {
    let mut lines: Lines = vec![header.iter().map(|title| (*title).to_owned()).collect()];
    lines.extend(rows.into_iter().map(|cells| cells.iter().map(|cell| escape_line(cell)).collect()));

    let Some(width) = width.filter(|width| total(&widths_of(&lines)) > *width) else {
        let widths = widths_of(&lines);
        return lines.iter().map(|cells| line(cells, &widths)).collect();
    };

    tighten(&mut lines);
    let mut widths = widths_of(&lines);
    let excess = total(&widths).saturating_sub(width);
    widths[0] = widths[0].saturating_sub(excess);

    let mut text = String::new();
    for mut cells in lines {
        if cells[0].chars().count() > widths[0] {
            text += &(std::mem::take(&mut cells[0]) + "\n");
        }
        text += &line(&cells, &widths);
    }
    text
}

fn tighten(lines: &mut Lines) {
    for title in SPARE_COLUMNS {
        let Some(column) = lines[0].iter().position(|cell| cell == title) else { continue };
        if lines[1..].iter().all(|cells| matches!(&*cells[column], "0" | "-")) {
            lines.iter_mut().for_each(|cells| drop(cells.remove(column)));
        }
    }

    for cell in lines.iter_mut().flat_map(|cells| &mut cells[1..]) {
        *cell = cell.replace("at least ", "≥");
    }
}

fn widths_of(lines: &Lines) -> Vec<usize> {
    let width_of = |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
    (0..lines[0].len()).map(|column| width_of(column).min(WIDEST_COLUMN)).collect()
}

fn total(widths: &[usize]) -> usize {
    widths.iter().sum::<usize>() + GAP * (widths.len() - 1)
}

fn line(cells: &[String], widths: &[usize]) -> String {
    let mut line = String::new();
    for (column, (cell, width)) in cells.iter().zip(widths).enumerate() {
        let padding = " ".repeat(width.saturating_sub(cell.chars().count()));
        if column == 0 {
            line += &format!("{cell}{padding}");
        } else {
            line += &format!("{:GAP$}{padding}{cell}", "");
        }
    }
    line + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(width: Option<usize>) -> String {
        let rows = [["a", "0", "0", "1s"], ["a-very-long-name", "0", "2", "at least 9s"]];
        table(&["metric", "errors", "unfinished", "p99"], rows.map(|cells| cells.map(str::to_owned).into()), width)
    }

    #[test]
    fn a_table_that_fits_keeps_its_form() {
        assert_eq!(shown(Some(80)), shown(None));
    }

    #[test]
    fn a_narrow_table_loses_no_figure_and_no_name() {
        let expected =
            "metric    unfinished  p99\na                  0   1s\na-very-long-name\n                   2  ≥9s\n";
        assert_eq!(shown(Some(25)), expected);
    }
}
