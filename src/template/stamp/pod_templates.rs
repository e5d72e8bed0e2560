//! Finds the pod templates of an object, and tells them from what only looks like one, such as a policy's pattern.
//!
//! The templates of Kubernetes' own kinds are in known places. Those of a custom resource are told by their shape and
//! by the names of the fields that lead to them. Nothing here changes an object.

use std::fmt;

use serde_json::Value;

use crate::{
    names::{FAKE, FAKE_NODE_KEY},
    template::object::Object,
};

/// A field whose name ends in one of these holds pod templates, as `workerTemplate` does.
const TEMPLATE_ENDINGS: [&str; 8] =
    ["template", "templates", "templatespec", "pod", "pods", "podspec", "podspecs", "componentspecs"];
/// A kind or a field with one of these words in its name judges or changes pods that others make.
const POLICY_WORDS: [&str; 24] = [
    "assert",
    "assertions",
    "deny",
    "exclude",
    "excludes",
    "match",
    "matches",
    "mutate",
    "mutation",
    "mutations",
    "patch",
    "patches",
    "pattern",
    "patterns",
    "policies",
    "policy",
    "rule",
    "rules",
    "schema",
    "schemas",
    "selector",
    "validate",
    "validation",
    "validations",
];
/// These fields hold content of any shape, from which the object's controller makes no pods.
const DATA_FIELDS: [&str; 3] = ["data", "parameters", "status"];

/// The way from the top of an object to a map in it.
#[derive(Clone, Default)]
pub(super) struct Path(Vec<Step>);

#[derive(Clone)]
enum Step {
    Field(String),
    Item(usize),
}

impl Path {
    /// The map at this path, if there is one.
    pub fn follow<'a>(&self, object: &'a mut Object) -> Option<&'a mut Object> {
        let Some((Step::Field(first), rest)) = self.0.split_first() else { return Some(object) };

        let mut value = object.get_mut(first)?;
        for step in rest {
            value = match step {
                Step::Field(name) => value.get_mut(name)?,
                Step::Item(index) => value.get_mut(index)?,
            };
        }
        value.as_object_mut()
    }

    fn fields(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|step| match step {
            Step::Field(name) => Some(name.as_str()),
            Step::Item(_) => None,
        })
    }

    fn with_field(&self, name: &str) -> Self {
        let mut longer = self.clone();
        longer.0.push(Step::Field(name.to_owned()));
        longer
    }
}

impl fmt::Display for Path {
    /// Writes the path as jq does, as in `.spec.tasks[0].template`.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|step| match step {
            Step::Field(name) => write!(formatter, ".{}", name.escape_debug()),
            Step::Item(index) => write!(formatter, "[{index}]"),
        })
    }
}

/// What an object holds.
#[derive(Default)]
pub(super) struct Findings {
    /// The places of its pod templates. A pod is its own template, at the empty path.
    pub templates: Vec<Path>,
    /// The first field outside those templates from which a controller may make pods that can land on any node.
    pub doubtful: Option<Path>,
}

pub(super) fn find(object: &Object) -> Findings {
    let text = |field: &str| object.get(field).and_then(Value::as_str).unwrap_or_default();
    let kind = text("kind");
    let (group, _version) = text("apiVersion").split_once('/').unwrap_or_default();

    // The group of a custom resource must have a dot.
    if !group.contains('.') || group == "apiextensions.k8s.io" {
        return find_in_builtin(kind, object);
    }

    let mut search = Search { is_policy: has_policy_word(kind), ..Search::default() };
    search.visit_map(object);

    // An image beside a pod template is mostly that of a sidecar in the same pods.
    let image = search.first_image.filter(|_| search.templates.is_empty());
    Findings { templates: search.templates, doubtful: search.first_containers.or(image) }
}

fn find_in_builtin(kind: &str, object: &Object) -> Findings {
    let fields: &[&str] = match kind {
        "Pod" => &[],
        "PodTemplate" => &["template"],
        "DaemonSet" | "Deployment" | "Job" | "ReplicaSet" | "ReplicationController" | "StatefulSet" => {
            &["spec", "template"]
        }
        "CronJob" => &["spec", "jobTemplate", "spec", "template"],
        _ => return Findings::default(),
    };

    // A malformed template is left for the server to refuse.
    let template = fields.iter().try_fold(object, |parent, field| parent.get(*field)?.as_object());
    if template.and_then(containers_of).is_none() {
        return Findings::default();
    }

    let steps = fields.iter().map(|field| Step::Field((*field).to_owned()));
    Findings { templates: vec![Path(steps.collect())], doubtful: None }
}

/// A walk through a custom resource.
#[derive(Default)]
struct Search {
    /// The name of the object's kind says that it is about others' pods.
    is_policy: bool,
    /// Where the walk is.
    path: Path,
    templates: Vec<Path>,
    first_containers: Option<Path>,
    first_image: Option<Path>,
}

impl Search {
    fn visit(&mut self, step: Step, value: &Value) {
        self.path.0.push(step);
        match value {
            Value::Object(map) => self.visit_map(map),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.visit(Step::Item(index), item);
                }
            }
            _ => {}
        }
        self.path.0.pop();
    }

    fn visit_map(&mut self, map: &Object) {
        if self.is_template(map) {
            self.templates.push(self.path.clone());
            return;
        }

        self.note_doubts(map);
        for (name, value) in map {
            // Containers have been judged as a list, so their images raise no doubt of their own.
            if !matches!(name.as_str(), "metadata" | "containers" | "initContainers") {
                self.visit(Step::Field(name.clone()), value);
            }
        }
    }

    fn is_template(&self, map: &Object) -> bool {
        let Some(containers) = containers_of(map) else { return false };

        let is_about_other_pods = self.is_policy || self.path.fields().any(rules_out_templates);
        if is_about_other_pods || containers.iter().any(is_pattern) {
            return false;
        }

        // No field names the object itself as a template, so it must be a whole pod. With a selector, its containers
        // are meant for the pods that it selects.
        if self.path.0.is_empty() {
            let is_whole = containers.iter().all(|container| container["image"].is_string());
            return is_whole && !containers.is_empty() && map["spec"]["selector"].is_null();
        }

        // An operator may fill in either of the two.
        let is_container = |container: &Value| container["name"].is_string() || container["image"].is_string();
        containers.iter().all(is_container) && self.path.fields().any(names_templates)
    }

    /// Notes containers or an image in a map that is no template, unless the user has held its pods to fake nodes.
    fn note_doubts(&mut self, map: &Object) {
        if map.get("nodeSelector").is_some_and(|selector| selector[FAKE_NODE_KEY] == FAKE) {
            return;
        }

        let containers = map.get("containers").and_then(Value::as_array);
        if containers.is_some_and(|containers| !containers.iter().any(is_pattern)) {
            self.first_containers.get_or_insert_with(|| self.path.with_field("containers"));
        }

        let image = map.get("image").and_then(Value::as_str);
        if image.is_some_and(|image| !has_operator(image)) {
            self.first_image.get_or_insert_with(|| self.path.with_field("image"));
        }
    }
}

/// The containers of a map that has the shape of a pod template.
fn containers_of(map: &Object) -> Option<&Vec<Value>> {
    map.get("spec")?["containers"].as_array()
}

/// Whether no pod could have this container. Policy engines put wildcards into values, and brackets around names.
fn is_pattern(container: &Value) -> bool {
    let Some(fields) = container.as_object() else { return true };

    let has_anchor = fields.keys().any(|name| name.contains('('));
    has_anchor || ["name", "image"].into_iter().filter_map(|field| container[field].as_str()).any(has_operator)
}

fn has_operator(text: &str) -> bool {
    text.contains(['*', '?', '|', '!', '^'])
}

fn names_templates(field: &str) -> bool {
    let field = field.to_ascii_lowercase();
    TEMPLATE_ENDINGS.iter().any(|ending| field.ends_with(ending))
}

fn rules_out_templates(field: &str) -> bool {
    DATA_FIELDS.contains(&field) || has_policy_word(field)
}

/// Only whole words count, so `patchStrategicMerge` has one and `dispatcher` has none.
fn has_policy_word(name: &str) -> bool {
    let mut spaced = String::new();
    for character in name.chars() {
        if character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(character.to_ascii_lowercase());
    }

    spaced.split([' ', '-', '_']).any(|word| POLICY_WORDS.contains(&word))
}
