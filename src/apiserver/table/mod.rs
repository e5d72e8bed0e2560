//! Objects as the rows that `kubectl get` prints.
//!
//! This module only computes, from an object and the wall clock. One function gives a kind's titles and values
//! together, so that the two cannot disagree.

mod age;
mod builtin;

use super::{
    json::{Lenient, Value, json},
    registry::ResourceType,
};

/// One value of a row, with its column's title.
struct Cell {
    title: String,
    value: Value,
    /// Whether the column shows only under `-o wide`.
    is_wide: bool,
}

impl Cell {
    fn new(title: &str, value: impl Into<Value>) -> Self {
        Self { title: title.to_owned(), value: value.into(), is_wide: false }
    }

    fn wide(title: &str, value: impl Into<Value>) -> Self {
        Self { is_wide: true, ..Self::new(title, value) }
    }

    fn name(object: &Value) -> Self {
        Self::new("Name", object["metadata"]["name"].clone())
    }

    fn age(object: &Value) -> Self {
        Self::new("Age", age::since(&object["metadata"]["creationTimestamp"]))
    }

    fn column_definition(&self) -> Value {
        let format = if self.title == "Name" && !self.is_wide { "name" } else { "" };
        let priority = i32::from(self.is_wide);
        json!({"name": self.title, "type": "string", "format": format, "description": "", "priority": priority})
    }
}

/// The `columnDefinitions` of a Table.
pub(super) fn columns(resource: &ResourceType) -> Value {
    cells(resource, &Value::Null).iter().map(Cell::column_definition).collect()
}

pub(super) fn row(resource: &ResourceType, object: &Value, has_whole_object: bool) -> Value {
    row_of(cells(resource, object), object, has_whole_object)
}

/// A whole Table with one row, for the scale subresource.
pub(super) fn of_scale(scale: &Value, has_whole_object: bool) -> Value {
    let count = |part: &str| scale[part]["replicas"].as_i64().unwrap_or(0);
    let cells = vec![
        Cell::name(scale),
        Cell::new("Desired", count("spec")),
        Cell::new("Available", count("status")),
        Cell::age(scale),
    ];
    let columns: Value = cells.iter().map(Cell::column_definition).collect();

    json!({
        "apiVersion": "meta.k8s.io/v1", "kind": "Table",
        "metadata": {"resourceVersion": scale["metadata"]["resourceVersion"]},
        "columnDefinitions": columns, "rows": [row_of(cells, scale, has_whole_object)],
    })
}

fn row_of(cells: Vec<Cell>, object: &Value, has_whole_object: bool) -> Value {
    let values: Value = cells.into_iter().map(|cell| cell.value).collect();
    let shown = if has_whole_object {
        object.clone()
    } else {
        json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"]})
    };

    json!({"cells": values, "object": shown})
}

fn cells(resource: &ResourceType, object: &Value) -> Vec<Cell> {
    let Some(custom) = &resource.custom else { return builtin::cells(resource, object) };

    let mut cells = vec![Cell::name(object)];
    match custom.columns.as_array() {
        Some(columns) => cells.extend(columns.iter().map(|column| custom_cell(column, object))),
        None => cells.push(Cell::age(object)),
    }
    cells
}

/// The cell for one of a definition's `additionalPrinterColumns`.
fn custom_cell(column: &Value, object: &Value) -> Cell {
    let found = at_json_path(object, column["jsonPath"].text());
    let value = if column["type"] == "date" { age::since(found).into() } else { found.clone() };
    let is_wide = column["priority"].as_i64().is_some_and(|priority| priority > 0);

    Cell { title: column["name"].text().to_owned(), value, is_wide }
}

/// Follows the part of JSONPath that printer columns use: fields, `[0]`, and `[?(@.field=="text")]`.
fn at_json_path<'a>(mut value: &'a Value, mut path: &str) -> &'a Value {
    while let Some((fields, rest)) = path.split_once('[') {
        let (subscript, rest) = rest.split_once(']').unwrap_or_default();
        value = at_subscript(value.at(fields), subscript);
        path = rest;
    }
    value.at(path)
}

/// The item of a list that an index or a filter picks. Any other subscript, such as `*`, picks the first.
fn at_subscript<'a>(list: &'a Value, subscript: &str) -> &'a Value {
    let filter = subscript.trim_start_matches("?(@").trim_end_matches(')');
    let Some((field, quoted)) = filter.split_once("==") else {
        return &list[subscript.parse::<usize>().unwrap_or(0)];
    };

    let wanted = quoted.trim().trim_matches(['"', '\'']);
    list.items().iter().find(|item| item.at(field.trim()) == wanted).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(path: &str) -> Value {
        let object = json!({"items": [{"type": "A", "size": 1}, {"type": "B", "size": 2}]});
        at_json_path(&object, path).clone()
    }

    #[test]
    fn a_json_path_picks_an_item_by_index() {
        assert_eq!(found(".items[1].size"), 2);
    }

    #[test]
    fn a_json_path_picks_an_item_by_filter() {
        for path in [r#".items[?(@.type=="B")].size"#, ".items[?(@.type == 'B')].size"] {
            assert_eq!(found(path), 2, "{path}");
        }
    }

    #[test]
    fn a_json_path_that_finds_nothing_gives_null() {
        for path in [".other", ".items[2].size", r#".items[?(@.type=="C")].size"#] {
            assert_eq!(found(path), Value::Null, "{path}");
        }
    }
}
