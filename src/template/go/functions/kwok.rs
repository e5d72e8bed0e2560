//! The functions that kwok adds. `Now` and `StartTime` read the wall clock.

use std::sync::LazyLock;

use jiff::Timestamp;
use serde_json::json;

use super::{Function, Outcome, Val, check_size, encoding::go_json, function};
use crate::{
    input::yaml::to_yaml,
    template::address::{add_to_cidr, add_to_ip, parse_cidr, parse_ip},
};

/// The time at which a template in this process first called `StartTime`.
static START_TIME: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);

pub(super) const FUNCTIONS: &[Function] = &[
    function("Name", 0..=0, |library, _| Ok(library.member.name.into())),
    function("Namespace", 0..=0, |library, _| Ok(library.member.namespace.into())),
    function("Index", 0..=0, |library, _| Ok(Val::Int(library.member.index as i64))),
    function("AddCIDR", 2..=2, |_, args| add_cidr(&args[0].text()?, args[1].int()?)),
    function("AddIP", 2..=2, |_, args| add_ip(&args[0].text()?, args[1].int()?)),
    function("Quote", 1..=1, |_, args| quote(&args[0]).map(Val::from)),
    function("YAML", 1..=2, |_, args| yaml(args).map(Val::from)),
    function("NodeConditions", 0..=0, |_, _| Ok(node_conditions())),
    function("Version", 0..=0, |_, _| Ok(concat!("v", env!("CARGO_PKG_VERSION")).into())),
    function("Now", 0..=0, |_, _| Ok(Timestamp::now().to_string().into())),
    function("StartTime", 0..=0, |_, _| Ok(START_TIME.to_string().into())),
];

fn add_cidr(range: &str, steps: i64) -> Outcome {
    let range = parse_cidr(range).map_err(|error| error.to_string())?;
    let moved = add_to_cidr(range, steps).map_err(|error| error.to_string())?;
    Ok(moved.to_string().into())
}

fn add_ip(address: &str, steps: i64) -> Outcome {
    let address = parse_ip(address).map_err(|error| error.to_string())?;
    let moved = add_to_ip(address, steps).map_err(|error| error.to_string())?;
    Ok(moved.to_string().into())
}

/// Writes a JSON string. A value that is not a string is turned into its JSON text first.
fn quote(value: &Val) -> Outcome<String> {
    let json = go_json(value)?;
    match value {
        Val::Str(_) => Ok(json),
        _ => go_json(&json.into()),
    }
}

/// `YAML VALUE [LEVELS]`. With LEVELS, the text starts on a new line and is indented by two spaces for each level.
fn yaml(args: &[Val]) -> Outcome<String> {
    let text = to_yaml(&args[0].to_json()?);
    let levels = match args.get(1) {
        Some(levels) => levels.int()?.max(0) as usize,
        None => 0,
    };
    if levels == 0 {
        return Ok(text);
    }

    let lines = 1 + text.lines().count();
    check_size(levels.saturating_mul(2 * lines))?;

    let line_break = format!("\n{}", "  ".repeat(levels));
    Ok(format!("\n{text}").replace('\n', &line_break))
}

/// The conditions that a healthy kubelet reports.
fn node_conditions() -> Val {
    let condition = |name: &str, status: &str, reason: &str, message: &str| {
        json!({
            "type": name, "status": status, "reason": reason, "message": message, "lastHeartbeatTime": null,
            "lastTransitionTime": null,
        })
    };

    let conditions = [
        condition("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
        condition("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
        condition("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
        condition("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
        condition("NetworkUnavailable", "False", "RouteCreated", "RouteController created a route"),
    ];
    Val::from_json(&conditions.into())
}
