//! The `params` of `scale`: tables, jq strings and functions that edit a kind's default parameters.

use std::sync::Arc;

use mlua::{Function, Value};
use serde_json::json;

use super::{
    Session,
    allowance::Allowance,
    group::Recipe,
    json,
    value::{self, Contents},
};
use crate::{
    error::{Error, Result},
    load::Parameters,
    template::{Edit, Kind},
};

const ALL_PARAMS: &str = "the params of one object";

/// One item of `params`.
enum Source {
    Edit(Edit),
    /// A function from a member's index to its edits.
    Function(Function),
}

/// Gives each member of a group its parameters.
pub(super) struct ScriptParameters<'a> {
    session: &'a Session,
    kind: &'a Kind,
    group: &'a str,
    /// The namespace of the first member, if the group is spread over several.
    first_namespace: Option<&'a str>,
    sources: Vec<Source>,
    /// The parameters of all members, if no source is a function.
    pub constant: Option<Arc<serde_json::Value>>,
    /// The sample, which is kept for the first member so that a function is called only once for each member.
    sample: Option<Arc<serde_json::Value>>,
}

impl<'a> ScriptParameters<'a> {
    pub fn new(session: &'a Session, recipe: &'a Recipe) -> Result<Self> {
        let Recipe { kind, name: group, params, namespaces } = recipe;
        let first_namespace = namespaces.as_ref().and_then(|namespaces| namespaces.first()).map(String::as_str);

        let allowance = Allowance::new(ALL_PARAMS);
        let mut sources = Vec::new();
        for item in items(params)? {
            let source = match item {
                Value::Function(function) => Source::Function(function),
                other => Source::Edit(session.edit("params", &other)?),
            };
            if let Source::Edit(edit) = &source {
                allowance.spend_on_edit(edit)?;
            }
            sources.push(source);
        }

        let is_constant = sources.iter().all(|source| matches!(source, Source::Edit(_)));
        let mut parameters = Self { session, kind, group, first_namespace, sources, constant: None, sample: None };
        if is_constant {
            parameters.constant = Some(parameters.evaluate(0, None)?);
        }
        Ok(parameters)
    }

    fn evaluate(&self, index: u64, namespace: Option<&str>) -> Result<Arc<serde_json::Value>> {
        let allowance = Allowance::new(ALL_PARAMS);
        let mut edits = Vec::new();
        for source in &self.sources {
            match source {
                Source::Edit(edit) => edits.push(edit.clone()),
                Source::Function(function) => edits.extend(self.edits_of(function, index, namespace, &allowance)?),
            }
        }
        self.kind.parameters(&edits)
    }

    fn edits_of(
        &self,
        function: &Function,
        index: u64,
        namespace: Option<&str>,
        allowance: &Allowance,
    ) -> Result<Vec<Edit>> {
        let what = format!("the params for index {index}");
        let result: Value = self.session.without_waiting(|| match namespace {
            Some(namespace) => function.call((index, namespace)),
            None => function.call(index),
        })?;
        if result.is_nil() {
            let error = Error::input(format!("{what} are nil"));
            return Err(error.hint("the function must return a table or a jq string"));
        }

        let mut edits = Vec::new();
        for item in &items(&result)? {
            let edit = self.session.edit(&what, item)?;
            allowance.spend_on_edit(&edit)?;
            edits.push(edit);
        }
        Ok(edits)
    }
}

impl Parameters for ScriptParameters<'_> {
    fn of(&mut self, index: u64, namespace: &str) -> Result<Arc<serde_json::Value>> {
        if let Some(constant) = &self.constant {
            return Ok(constant.clone());
        }

        let namespace = self.first_namespace.and(Some(namespace));
        let sampled = if index == 0 && namespace == self.first_namespace { self.sample.take() } else { None };
        let parameters = match sampled {
            Some(parameters) => parameters,
            None => self.evaluate(index, namespace)?,
        };

        let group = namespace.map_or(self.group.to_owned(), |namespace| format!("{namespace}/{}", self.group));
        self.session.note_plan(&json!([self.kind.name, group, index, *parameters]));
        Ok(parameters)
    }

    fn sample(&mut self) -> Result<Arc<serde_json::Value>> {
        let sample = match &self.constant {
            Some(constant) => constant.clone(),
            None => self.evaluate(0, self.first_namespace)?,
        };

        self.sample = Some(sample.clone());
        Ok(sample)
    }
}

/// The items of `params`, which may be one item or a list of them.
fn items(params: &Value) -> Result<Vec<Value>> {
    if params.is_nil() {
        return Ok(Vec::new());
    }

    if let Value::Table(table) = params
        && let Contents::List(items) = value::contents("params", table)?
    {
        return Ok(items);
    }
    Ok(vec![params.clone()])
}

impl Session {
    /// Reads a jq expression, or a table to merge.
    pub(super) fn edit(&self, what: &str, given: &Value) -> Result<Edit> {
        match given {
            Value::String(_) => {
                let code = value::text(what, given)?;
                Ok(Edit::Jq(self.jq(&code)?))
            }
            Value::Table(_) => match json::from_lua(what, given)? {
                map @ serde_json::Value::Object(_) => Ok(Edit::Merge(map)),
                _ => Err(Error::input(format!("{what} must have named fields, not be a list"))),
            },
            _ => Err(value::wrong(what, "a table or a jq string", given)),
        }
    }
}
