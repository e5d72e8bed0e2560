//! The functions that kwok adds.

use std::sync::LazyLock;

use jiff::Timestamp;
use serde_json::json;

use super::{Outcome, Row, Val, encoding::go_json};
use crate::{
    input::yaml::to_yaml,
    template::{
        address::{add_to_cidr, add_to_ip, parse_cidr, parse_ip},
        go::budget::room_for,
    },
};

static START_TIME: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);

pub(super) const ROWS: &[Row] = &[
    ("Name", 0..=0, |it, _| Ok(it.member.name.into())),
    ("Namespace", 0..=0, |it, _| Ok(it.member.namespace.into())),
    ("Index", 0..=0, |it, _| Ok(Val::Int(it.member.index as i64))),
    ("AddCIDR", 2..=2, |_, a| {
        let (range, steps) = (a[0].text()?, a[1].int()?);
        shown(parse_cidr(&range).and_then(|range| add_to_cidr(range, steps)))
    }),
    ("AddIP", 2..=2, |_, a| {
        let (address, steps) = (a[0].text()?, a[1].int()?);
        shown(parse_ip(&address).and_then(|address| add_to_ip(address, steps)))
    }),
    ("Quote", 1..=1, |_, a| match &a[0] {
        Val::Str(_) => go_json(&a[0], false).map(Val::from),
        other => go_json(&go_json(other, false)?.into(), false).map(Val::from),
    }),
    ("YAML", 1..=2, |_, a| {
        let (text, levels) = (to_yaml(&a[0].to_json()?), a.get(1).map_or(Ok(0), Val::int)?.max(0) as usize);
        room_for(levels.saturating_mul(2 * (1 + text.lines().count())))?;
        Ok(if levels == 0 { text } else { format!("\n{text}").replace('\n', &format!("\n{}", "  ".repeat(levels))) }
            .into())
    }),
    ("NodeConditions", 0..=0, |_, _| Ok(node_conditions())),
    ("Now", 0..=0, |_, _| Ok(Timestamp::now().to_string().into())),
    ("StartTime", 0..=0, |_, _| Ok(START_TIME.to_string().into())),
];

fn shown(result: crate::error::Result<impl ToString>) -> Outcome {
    result.map(|value| value.to_string().into()).map_err(|error| error.to_string())
}

/// What a healthy kubelet reports.
fn node_conditions() -> Val {
    let conditions = [
        ("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
        ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
        ("NetworkUnavailable", "False", "RouteCreated", "RouteController created a route"),
    ];
    let conditions = conditions.map(|(name, status, reason, message)| {
        json!({
            "type": name, "status": status, "reason": reason, "message": message, "lastHeartbeatTime": null,
            "lastTransitionTime": null,
        })
    });
    Val::from_json(&conditions.into(), Val::plain_number)
}
