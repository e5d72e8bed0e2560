//! Random scripts. Each tells the model, through `note`, where its phases are and at what rate each call is to go.

use proptest::prelude::*;

/// Rates are requests a second. `Wait`, `Patch` and `Delete` act on the group that was made last.
#[derive(Clone, Debug)]
enum Step {
    Create {
        count: u32,
        rate: u32,
    },
    /// Small calls with a sleep after each.
    Loop {
        times: u32,
        rate: u32,
        pause_ms: u32,
    },
    /// A periodic create. Outside a phase it is left out of the script.
    Every {
        interval_ms: u32,
        count: u32,
        rate: u32,
    },
    Parallel {
        counts: [u32; 2],
        rate: u32,
    },
    Sleep {
        ms: u32,
    },
    Wait {
        timeout_ms: u32,
    },
    /// A group is patched at most once.
    Patch {
        rate: u32,
    },
    /// A group is deleted at most once.
    Delete {
        rate: u32,
    },
}

#[derive(Clone, Debug)]
struct Block {
    phase: Option<&'static str>,
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Script(Vec<Block>);

/// The Lua functions that the steps call.
const PRELUDE: &str = r#"
    local made, last, name, is_patched = 0
    local function create(count, rate)
      made = made + 1
      local group = "g" .. made
      note { Call = { verb = "create", group = group, rate = rate } }
      local pods = scale("pod", group, { to = count, rate = rate })
      last, name, is_patched = pods, group, false
    end
    local function wait(timeout)
      if not last then return end
      local group = name
      if not pcall(last.wait, last, "ready", timeout) then note { GaveUp = group } end
    end
    local function patch(rate)
      if not last or is_patched then return end
      is_patched = true
      note { Call = { verb = "patch", group = name, rate = rate } }
      last:patch({ metadata = { labels = { patched = "yes" } } }, { rate = rate })
    end
    local function delete(rate)
      if not last then return end
      last = nil
      note { Call = { verb = "delete", group = name, rate = rate } }
      scale("pod", name, { to = 0, rate = rate })
    end
"#;

pub fn any_script() -> impl Strategy<Value = Script> {
    // Timers count whole milliseconds, so each rate has a gap of whole milliseconds, even when it is doubled.
    let rate = || prop::sample::select(vec![2, 10, 50, 100, 250]);
    let step = prop_oneof![
        3 => (1..25u32, rate()).prop_map(|(count, rate)| Step::Create { count, rate }),
        1 => (2..8u32, rate(), 0..400u32).prop_map(|(times, rate, pause_ms)| Step::Loop { times, rate, pause_ms }),
        1 => (300..900u32, 1..3u32, rate()).prop_map(|(interval_ms, count, rate)| Step::Every { interval_ms, count, rate }),
        1 => ([1..9u32, 1..9u32], rate()).prop_map(|(counts, rate)| Step::Parallel { counts, rate }),
        2 => (0..2000u32).prop_map(|ms| Step::Sleep { ms }),
        1 => (1..1500u32).prop_map(|timeout_ms| Step::Wait { timeout_ms }),
        1 => rate().prop_map(|rate| Step::Patch { rate }),
        2 => rate().prop_map(|rate| Step::Delete { rate }),
    ];

    let phase = prop::sample::select(vec![None, Some("a"), Some("b")]);
    let steps = prop::collection::vec(step, 1..5);
    let block = (phase, steps).prop_map(|(phase, steps)| Block { phase, steps });
    prop::collection::vec(block, 1..5).prop_map(Script)
}

impl Script {
    /// A low concurrency makes a stall hold requests back. But the oracle takes a call to start with its first
    /// request, so calls that run side by side get a concurrency that holds none of them back.
    pub fn concurrency(&self) -> usize {
        let mut steps = self.0.iter().flat_map(|block| &block.steps);
        let has_concurrent_calls = steps.any(|step| matches!(step, Step::Every { .. } | Step::Parallel { .. }));
        if has_concurrent_calls { 1000 } else { 3 }
    }

    pub fn to_lua(&self) -> String {
        let blocks: String = self.0.iter().map(Block::to_lua).collect();
        format!("{PRELUDE}{blocks}")
    }
}

impl Block {
    fn to_lua(&self) -> String {
        let is_in_phase = self.phase.is_some();
        let body: String = self.steps.iter().map(|step| step.to_lua(is_in_phase) + "\n").collect();

        match self.phase {
            Some(name) => format!("note {{ Begin = '{name}' }} phase('{name}', function()\n{body}end) note 'End'\n"),
            None => body,
        }
    }
}

impl Step {
    fn to_lua(&self, is_in_phase: bool) -> String {
        match *self {
            Self::Create { count, rate } => format!("create({count}, {rate})"),
            Self::Loop { times, rate, pause_ms } => {
                format!("for _ = 1, {times} do create(1, {rate}) sleep '{pause_ms}ms' end")
            }
            Self::Every { interval_ms, count, rate } if is_in_phase => {
                format!("every('{interval_ms}ms', function() create({count}, {rate}) end)")
            }
            Self::Every { .. } => String::new(),
            Self::Parallel { counts: [first, second], rate } => {
                format!("parallel(function() create({first}, {rate}) end, function() create({second}, {rate}) end)")
            }
            Self::Sleep { ms } => format!("sleep '{ms}ms'"),
            Self::Wait { timeout_ms } => format!("wait '{timeout_ms}ms'"),
            Self::Patch { rate } => format!("patch({rate})"),
            Self::Delete { rate } => format!("delete({rate})"),
        }
    }
}
