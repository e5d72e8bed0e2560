//! The order in which Cluster API deletes the Machines of a group that shrinks.

use jiff::Timestamp;
use serde_json::Value;

/// The places at which v1beta2, and the two kinds of v1beta1, name a group's order of deletion.
const ORDER_FIELDS: [&str; 3] =
    ["/spec/deletion/order", "/spec/deletePolicy", "/spec/strategy/rollingUpdate/deletePolicy"];
/// A Machine counts as unhealthy if one of these conditions is false.
const HEALTH_CONDITIONS: [&str; 2] = ["NodeHealthy", "HealthCheckSucceeded"];

/// Which of a group's healthy, unmarked Machines go first.
#[derive(Clone, Copy)]
pub(super) enum Order {
    /// This also stands for Cluster API's default, `Random`, which leaves the choice open.
    Newest,
    Oldest,
}

impl Order {
    pub fn of(group: &Value) -> Self {
        let is_oldest = ORDER_FIELDS.iter().any(|field| group.pointer(field).is_some_and(|order| order == "Oldest"));
        if is_oldest { Self::Oldest } else { Self::Newest }
    }

    /// The rank of a Machine by its age. A higher one goes first.
    pub fn rank(self, serial: u64) -> u64 {
        match self {
            Self::Newest => serial,
            Self::Oldest => u64::MAX - serial,
        }
    }
}

/// How soon a Machine goes. Priorities compare field by field, and the highest goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Priority {
    pub marked_at: Option<Timestamp>,
    /// An autoscaler relies on this when it takes back a growth that has not booted.
    pub lacks_node: bool,
    pub is_unhealthy: bool,
    pub rank_by_age: u64,
}

/// Whether a health check, or whoever else writes a Machine's status, has found it unhealthy.
pub(super) fn reports_bad_health(machine: &Value) -> bool {
    let mut conditions = machine["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| {
        let is_about_health = HEALTH_CONDITIONS.iter().any(|name| condition["type"] == *name);
        is_about_health && condition["status"] == "False"
    })
}
