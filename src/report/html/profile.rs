//! A profile as a flame graph, with the functions that took the most time.

use super::{aside, folded, markup, table};
use crate::report::{
    chart::shortened,
    schema::{Data, Function, Profile},
    text::latency,
};

const WIDTH: f64 = 1150.0;
const ROW_HEIGHT: usize = 16;
const CHARACTER_WIDTH: f64 = 6.3;
const MOST_DEPTH: usize = 256;
const TOP_FUNCTIONS: usize = 15;

/// Of each program's profiles, that of its busiest phase starts unfolded.
pub(super) fn all_of(run: &Data) -> String {
    let is_busiest = |profile: &Profile| {
        let own = run.profiles.iter().filter(|other| other.program == profile.program);
        let busiest =
            own.max_by(|a, b| a.phase.is_some().cmp(&b.phase.is_some()).then(a.cpu_seconds.total_cmp(&b.cpu_seconds)));
        busiest.is_some_and(|busiest| busiest.phase == profile.phase)
    };

    let mut profiles = Vec::from_iter(&run.profiles);
    profiles.sort_by_key(|profile| (&profile.program, profile.phase.as_deref().map(|phase| run.position_of(phase))));
    profiles.into_iter().map(|profile| one(profile, is_busiest(profile))).collect()
}

fn one(profile: &Profile, is_open: bool) -> String {
    let Profile { program, phase, cpu_file, heap_file, .. } = profile;
    let summary = format!(
        "{program}, in {}: {} of CPU in {}",
        phase.as_deref().unwrap_or("the whole run"),
        latency(profile.cpu_seconds * 1e3),
        latency(profile.seconds * 1e3)
    );

    let mut top = Vec::from_iter(&profile.functions);
    top.sort_by(|a, b| b.own_seconds.total_cmp(&a.own_seconds));
    let rows = top.into_iter().take(TOP_FUNCTIONS).map(|Function { name, own_seconds, total_seconds }| {
        vec![name.clone(), time_and_share(*own_seconds, profile), time_and_share(*total_seconds, profile)]
    });

    let heap = heap_file.as_ref().map(|file| format!(", and {file} of the heap")).unwrap_or_default();
    let files = aside(&format!("go tool pprof opens {cpu_file}{heap}."));
    let functions = table(&["function", "its own time", "with what it calls"], rows);
    folded(&summary, is_open, &(flame_graph(profile) + &functions + &files))
}

fn time_and_share(seconds: f64, profile: &Profile) -> String {
    format!("{} ({:.1}%)", latency(seconds * 1e3), 100.0 * seconds / profile.cpu_seconds)
}

/// Callers are above those that they call, and a width is a share of the CPU time.
fn flame_graph(profile: &Profile) -> String {
    let mut boxes = String::new();
    let mut rows = 0;
    // For each depth down to the last call's, where the next call begins.
    let mut edges = vec![0.0];

    for &(depth, function, seconds) in &profile.calls {
        let Some(Function { name, .. }) = profile.functions.get(function) else { continue };
        let Some(&left) = edges.get(depth).filter(|_| depth < MOST_DEPTH) else { continue };
        let width = (WIDTH * seconds / profile.cpu_seconds).clamp(0.0, WIDTH);
        edges.truncate(depth);
        edges.extend([left + width, left]);
        rows = rows.max(depth + 1);

        let top = depth * ROW_HEIGHT;
        let title = markup(&format!("{name}\n{}", time_and_share(seconds, profile)));
        let size = format!(r#"x="{left:.1}" y="{top}" width="{width:.1}" height="{ROW_HEIGHT}""#);
        boxes += &format!(r#"<rect {size} fill="{}"><title>{title}</title></rect>"#, color_of(name));

        let room = ((width - 4.0) / CHARACTER_WIDTH) as usize;
        if room >= 4 {
            let label = markup(&shortened(label_of(name, room), room));
            boxes += &format!(r#"<text x="{:.1}" y="{}">{label}</text>"#, left + 2.0, top + 12);
        }
    }

    if rows == 0 {
        return String::new();
    }
    format!("<svg class=\"flame\" viewBox=\"0 0 {WIDTH} {}\" role=\"img\">{boxes}</svg>\n", rows * ROW_HEIGHT)
}

/// Where there is no room for a function's package and receiver, its own name says the most.
fn label_of(function: &str, room: usize) -> &str {
    let name = Function::short_name(function);
    match name.split_once(").").or_else(|| name.split_once('.')) {
        Some((_, bare)) if name.len() > room => bare,
        _ => name,
    }
}

/// Go's runtime is grey. The functions of any other package share a warm colour.
fn color_of(function: &str) -> String {
    if Function::is_of_go(function) {
        return "#d4d4d8".to_owned();
    }

    let package = Function::short_name(function).split('.').next().unwrap_or_default();
    let hash = package.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    format!("hsl({},85%,{}%)", 8 + hash % 47, 70 + hash / 47 % 12)
}
