//! The life of one pod's containers: which status is next, and when. Nothing here does I/O or reads the run's clock.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::{
    behaviour::Fate,
    status::{Fault, Outcome, PodReport, Start},
};
use crate::{
    input::duration::LONGEST,
    state::{Observed, PodDetail, PodPhase, Restart, States},
};

/// What the kubelet has reported of a pod, which the watch may not show yet.
#[derive(Default)]
pub(super) struct Life {
    /// This is `None` while the pod is Pending.
    outcome: Option<Outcome>,
    /// When the kubelet took the pod on. `activeDeadlineSeconds` counts from then.
    accepted_at: Option<Duration>,
    /// When the pod's fate is to take it further, once that is decided.
    due: Option<Duration>,
    started_at: Timestamp,
    restarts: i32,
    /// The script has made the pod crash, so that its recovery ends that.
    is_crashed_by_script: bool,
    generation: i64,
    /// The version of the pod for which the last status was sent.
    version: u64,
}

/// A status that a pod needs.
#[derive(Clone, Copy)]
pub(super) struct Next {
    pub outcome: Outcome,
    /// When a kubelet without a queue would send it.
    pub due: Duration,
}

/// A pod as the kubelet finds it.
pub(super) struct Situation<'a> {
    pub object: &'a Observed,
    pub detail: &'a PodDetail,
    pub fate: Fate,
    pub must_crash: bool,
    /// When it last changed.
    pub since: Duration,
}

impl Life {
    pub fn phase(&self) -> PodPhase {
        match self.outcome {
            None => PodPhase::Pending,
            Some(Outcome::Running | Outcome::Crashed) => PodPhase::Running,
            Some(Outcome::Succeeded | Outcome::Failed(_)) => PodPhase::Finished,
        }
    }

    /// Takes over a phase that another kubelet, or an earlier one, has given the pod.
    pub fn adopt(&mut self, pod: &Observed, phase: PodPhase) {
        if phase <= self.phase() {
            return;
        }

        let outcome = if phase == PodPhase::Running { Outcome::Running } else { Outcome::Succeeded };
        self.outcome = Some(outcome);
        self.due = None;
        self.started_at = Timestamp::now();
        self.generation = pod.generation;
    }

    /// Stops the clock of the pod's fate, which starts afresh when its node is back.
    pub fn pause(&mut self) {
        self.due = None;
    }

    /// The next status, which may not be due yet.
    pub fn next(&mut self, pod: &Situation<'_>) -> Option<Next> {
        if self.phase() == PodPhase::Finished {
            return None;
        }

        let accepted_at = *self.accepted_at.get_or_insert(pod.since);
        let deadline = pod.detail.spec.active_deadline_seconds.map(|seconds| Next {
            outcome: Outcome::Failed(Fault::DeadlineExceeded),
            due: accepted_at + Duration::from_secs(seconds).min(LONGEST),
        });

        let at_once = self.correction(pod).map(|outcome| Next { outcome, due: pod.since });
        let candidates = [at_once.or_else(|| self.next_of_fate(pod)), deadline];
        candidates.into_iter().flatten().min_by_key(|next| next.due)
    }

    /// What must be reported of a pod that has started, because of something that happened to it.
    fn correction(&self, pod: &Situation<'_>) -> Option<Outcome> {
        let outcome = self.outcome?;
        if outcome == Outcome::Running && pod.must_crash {
            return Some(crash_of(pod.detail));
        }
        if self.is_crashed_by_script && !pod.must_crash {
            return Some(Outcome::Running);
        }

        let is_new_generation = pod.object.generation > self.generation;
        (is_new_generation || self.needs_healing(pod)).then_some(outcome)
    }

    /// Whether the pod has lost its readiness at a version for which no status has been sent.
    ///
    /// The controller-manager marks the pods of a failed node not ready, and leaves the rest to its kubelet.
    fn needs_healing(&self, pod: &Situation<'_>) -> bool {
        let is_running = self.outcome == Some(Outcome::Running) && pod.detail.phase == PodPhase::Running;
        is_running && !pod.object.holds.has(States::READY) && self.version != pod.object.version
    }

    fn next_of_fate(&mut self, pod: &Situation<'_>) -> Option<Next> {
        let change = match self.outcome {
            None => pod.fate.start,
            Some(Outcome::Running) => pod.fate.end?,
            Some(_) => return None,
        };

        let due = *self.due.get_or_insert(pod.since + change.after);
        let crashes_at_start = pod.must_crash && change.outcome == Outcome::Running;
        Some(Next { outcome: if crashes_at_start { crash_of(pod.detail) } else { change.outcome }, due })
    }

    /// Notes that `outcome` is being reported, and gives that report.
    pub fn report<'a>(&mut self, outcome: Outcome, pod: &Situation<'a>, start: Option<Start>) -> PodReport<'a> {
        let is_change = self.outcome != Some(outcome);
        let is_transition = is_change || self.needs_healing(pod);
        if is_change {
            self.enter(outcome, pod.must_crash);
        }
        self.generation = pod.object.generation;
        self.version = pod.object.version;

        let Self { generation, started_at, restarts, .. } = *self;
        PodReport { spec: &pod.detail.spec, generation, outcome, is_transition, started_at, restarts, start }
    }

    fn enter(&mut self, outcome: Outcome, must_crash: bool) {
        let before = self.outcome.replace(outcome);
        self.due = None;
        self.is_crashed_by_script = outcome == Outcome::Crashed && must_crash;
        if outcome == Outcome::Crashed {
            self.restarts = self.restarts.saturating_add(1);
        }
        if before.is_none() || outcome == Outcome::Running {
            self.started_at = Timestamp::now();
        }
    }
}

/// What a crash makes of a pod.
fn crash_of(pod: &PodDetail) -> Outcome {
    if pod.spec.restart == Restart::Never { Outcome::Failed(Fault::Error) } else { Outcome::Crashed }
}
