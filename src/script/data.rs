//! `data`: a file of the user's, as Lua values.

use std::path::{Path, PathBuf};

use mlua::{Lua, Value};

use super::{Session, binding::Values, json, value};
use crate::{
    error::{Error, Result},
    input::{table::Table, text, yaml},
};

const MAX_BYTES: u64 = 64 << 20;

type Warn<'a> = &'a dyn Fn(String);
/// Turns the text of a file into what the script gets.
type Reader = fn(&Lua, &str, Warn<'_>) -> Result<Value>;

const READERS: [(&str, Reader); 7] = [
    ("csv", read_table),
    ("tsv", read_table),
    ("json", read_json),
    ("jsonl", read_json_lines),
    ("ndjson", read_json_lines),
    ("yaml", read_yaml),
    ("yml", read_yaml),
];

impl Session {
    pub(super) fn data(&self, lua: &Lua, given: Values) -> Result<Value> {
        let [path] = given.at_most("data")?;
        let path = value::text("the path of data", &path)?;
        let read = reader_for(&path)?;

        // The limit on the file's size bounds this time.
        self.stopwatch.paused(|| {
            let text = match self.setup.scenario.shipped_file(&path) {
                Some(text) => text.to_owned(),
                None => text::read_up_to(&self.locate_data(&path)?, MAX_BYTES)?,
            };
            self.transcript().note_file(&path, &text);
            let warn = |warning| self.setup.context.audit.warn(format!("{path}: {warning}"));
            read(lua, &text, &warn).map_err(|error| error.at(&path))
        })
    }

    /// Follows links, and refuses a file that is neither below the scenario's folder nor where an argument points.
    fn locate_data(&self, path: &str) -> Result<PathBuf> {
        let leads_to_file = |argument: &str| !argument.is_empty() && Path::new(path).starts_with(argument);

        // A path that is typed on the command line is most likely meant from where the command runs.
        let is_typed = self.setup.arguments.values().any(|typed| leads_to_file(typed));
        let is_beside_scenario = self.setup.scenario.locate(path).exists();
        let locate =
            |path: &str| if is_typed && !is_beside_scenario { path.into() } else { self.setup.scenario.locate(path) };

        let unreadable = |error| Error::input(format!("cannot read {}", locate(path).display())).because(error);
        let file = locate(path).canonicalize().map_err(unreadable)?;

        let mut allowed = vec![self.setup.scenario.locate(".")];
        let arguments = self.transcript().arguments.clone();
        allowed.extend(
            arguments.values().filter_map(|value| value.as_str()).filter(|text| leads_to_file(text)).map(locate),
        );
        if !allowed.iter().any(|place| place.canonicalize().is_ok_and(|place| file.starts_with(place))) {
            let error = Error::input(format!("{path} is outside the scenario's folder"));
            return Err(error.hint("give its path through args, or move it beside the scenario"));
        }

        // Opening a pipe would wait for a writer.
        if !file.is_file() {
            return Err(Error::input(format!("{path} is not a regular file")));
        }
        Ok(file)
    }
}

fn reader_for(path: &str) -> Result<Reader> {
    let extension = Path::new(path).extension().unwrap_or_default();
    let found = READERS.iter().find(|(known, _)| extension.eq_ignore_ascii_case(known));
    found.map(|(_, reader)| *reader).ok_or_else(|| {
        let known = READERS.map(|(known, _)| format!(".{known}")).join(", ");
        Error::input(format!("data cannot tell the format of {path}"))
            .hint(format!("its name must end in one of {known}"))
    })
}

fn read_table(lua: &Lua, text: &str, warn: Warn<'_>) -> Result<Value> {
    let table = Table::parse(text)?;
    for warning in table.warnings() {
        warn(warning);
    }

    let rows = lua.create_table()?;
    for cells in table.rows() {
        let row = lua.create_table_with_capacity(0, table.columns.len())?;
        for (column, cell) in table.columns.iter().zip(cells?) {
            row.raw_set(column.as_str(), json::to_lua(lua, &cell)?)?;
        }
        rows.raw_push(row)?;
    }
    Ok(Value::Table(rows))
}

fn read_json(lua: &Lua, text: &str, _: Warn<'_>) -> Result<Value> {
    let value = serde_json::from_str(text).map_err(invalid_json)?;
    Ok(json::to_list_item(lua, &value)?)
}

fn read_json_lines(lua: &Lua, text: &str, _: Warn<'_>) -> Result<Value> {
    let values = lua.create_table()?;
    for value in serde_json::Deserializer::from_str(text).into_iter() {
        values.raw_push(json::to_list_item(lua, &value.map_err(invalid_json)?)?)?;
    }
    Ok(Value::Table(values))
}

/// The parser's message ends with the line and the column.
fn invalid_json(error: serde_json::Error) -> Error {
    Error::input(error.to_string()).with_source(error)
}

/// Several documents become a list.
fn read_yaml(lua: &Lua, text: &str, _: Warn<'_>) -> Result<Value> {
    let documents = yaml::documents(text).map_err(|error| Error::input(error.to_string()).with_source(error))?;

    let mut values: Vec<_> = documents.into_iter().map(|document| document.value).collect();
    let value = if values.len() == 1 { values.remove(0) } else { values.into() };
    Ok(json::to_list_item(lua, &value)?)
}
