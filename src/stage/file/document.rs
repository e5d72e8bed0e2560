//! The fields of kwok's Stage document. Any other field is refused by its name.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Spec {
    pub resource_ref: ResourceRef,
    pub selector: Option<Selector>,
    pub weight: Option<u32>,
    pub weight_from: Option<ExpressionFrom>,
    pub delay: Option<Delay>,
    pub next: Option<Next>,
    pub steps: Option<Vec<Step>>,
    /// The next Stage is always drawn as soon as the watch shows the last one's write.
    #[serde(rename = "immediateNextStage")]
    _immediate_next_stage: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ResourceRef {
    /// Despite its name, this is an `apiVersion`.
    pub api_group: Option<String>,
    pub kind: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Selector {
    pub match_labels: Option<BTreeMap<String, String>>,
    pub match_annotations: Option<BTreeMap<String, String>>,
    pub match_expressions: Option<Vec<MatchExpression>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MatchExpression {
    pub cel: Option<Expression>,
    pub jq: Option<Requirement>,
    /// These three are the older form of `jq`.
    pub key: Option<String>,
    pub operator: Option<Operator>,
    pub values: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Expression {
    pub expression: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ExpressionFrom {
    pub cel: Option<Expression>,
    pub jq: Option<Expression>,
    /// The older form of `jq`.
    pub expression_from: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Delay {
    pub duration_milliseconds: Option<u64>,
    pub duration_from: Option<ExpressionFrom>,
    pub jitter_duration_milliseconds: Option<u64>,
    pub jitter_duration_from: Option<ExpressionFrom>,
}

/// The older form of `steps`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Next {
    pub event: Option<Event>,
    pub finalizers: Option<Finalizers>,
    pub patches: Option<Vec<Patch>>,
    pub status_template: Option<String>,
    pub status_subresource: Option<String>,
    pub status_patch_as: Option<IgnoredAny>,
    pub delete: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Step {
    pub event: Option<Event>,
    pub finalizers: Option<Finalizers>,
    pub delete: Option<bool>,
    pub patch: Option<Patch>,
    pub apply: Option<Patch>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Patch {
    pub template: String,
    pub root: Option<String>,
    pub subresource: Option<String>,
    pub r#type: Option<PatchType>,
    pub impersonation: Option<IgnoredAny>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum PatchType {
    Json,
    Merge,
    Strategic,
    Apply,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Event {
    pub r#type: Option<String>,
    pub reason: Option<String>,
    pub message: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Finalizers {
    pub add: Option<Vec<Finalizer>>,
    pub remove: Option<Vec<Finalizer>>,
    pub empty: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Finalizer {
    pub value: String,
}
