//! Shows a run's activities: as bars on a terminal, and as plain lines elsewhere.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};

use super::console::Console;
use crate::{
    context::{Activity, Board, spawn_thread},
    input::{controls::escape_line, duration},
};

const REFRESH: Duration = Duration::from_millis(100);
/// Without bars, an activity gets a line this often.
const LINE_EVERY: Duration = Duration::from_secs(5);
const MOST_SHOWN: usize = 12;
/// The label gets the room that is left, so a bar fits any terminal.
const BAR_TEMPLATE: &str = "{wide_msg} [{bar:10}] {prefix:>36}";
/// The rate beside a bar is that of this many refreshes.
const RATE_WINDOW: usize = 20;

/// Shows progress for as long as `work` lasts. Another thread draws it, since a terminal can stall.
pub(super) fn show_during(console: &Console, board: &Board, work: impl FnOnce()) {
    let (working, work_ended) = mpsc::channel::<()>();
    let (drawing, drawing_ended) = mpsc::channel();
    let for_thread = console.clone();
    let board = board.clone();

    let thread = spawn_thread("progress", move || {
        let mut progress = Progress::new(&for_thread, board);
        progress.refresh();
        while work_ended.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout) {
            progress.refresh();
        }

        drop(progress);
        drop(drawing);
    });
    if let Err(error) = thread {
        console.warn(&format!("progress is not shown: {error}"));
    }

    work();
    drop(working);
    console.stderr.wait_for_writer(&drawing_ended);
}

/// An activity that is being shown.
struct Shown {
    activity: Arc<Activity>,
    bar: Option<ProgressBar>,
    since: Instant,
    last_line: Instant,
    /// How many were done at each of the last refreshes.
    recent: VecDeque<(Instant, u64)>,
}

struct Progress<'a> {
    console: &'a Console,
    board: Board,
    shown: Vec<Shown>,
}

impl<'a> Progress<'a> {
    fn new(console: &'a Console, board: Board) -> Self {
        Self { console, board, shown: Vec::new() }
    }

    fn refresh(&mut self) {
        self.remove_finished();
        self.add_new();
        for shown in &mut self.shown {
            shown.update(self.console);
        }
    }

    /// Replaces the bar of each activity that is over with a last line.
    fn remove_finished(&mut self) {
        for finished in self.shown.extract_if(.., |shown| shown.is_over()) {
            if let Some(bar) = &finished.bar {
                bar.finish_and_clear();
                self.console.bars.remove(bar);
            }
            self.console.message(&finished.line());
        }
    }

    fn add_new(&mut self) {
        for activity in self.board.activities() {
            let is_shown = self.shown.iter().any(|shown| Arc::ptr_eq(&shown.activity, &activity));
            if is_shown || self.shown.len() >= MOST_SHOWN {
                continue;
            }

            let bar = self.console.has_bars().then(|| self.add_bar(&activity.label));
            let now = Instant::now();
            self.shown.push(Shown { activity, bar, since: now, last_line: now, recent: VecDeque::new() });
        }
    }

    fn add_bar(&self, label: &str) -> ProgressBar {
        let style = ProgressStyle::with_template(BAR_TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(0).with_style(style.progress_chars("=> ")).with_message(escape_line(label));
        self.console.bars.add(bar)
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.refresh();
        for bar in self.shown.iter().flat_map(|shown| &shown.bar) {
            bar.finish_and_clear();
        }
    }
}

impl Shown {
    /// An activity is over once nothing but this holds it.
    fn is_over(&self) -> bool {
        Arc::strong_count(&self.activity) == 1
    }

    fn update(&mut self, console: &Console) {
        if self.recent.len() > RATE_WINDOW {
            self.recent.pop_front();
        }
        self.recent.push_back((Instant::now(), self.activity.done()));

        if let Some(bar) = &self.bar {
            bar.set_prefix(format!("{}/{}{}", self.activity.done(), self.activity.total(), self.live_figures()));
            bar.set_length(self.activity.total());
            bar.set_position(self.activity.done());
        } else if self.last_line.elapsed() >= LINE_EVERY {
            self.last_line = Instant::now();
            console.message(&(self.line() + &self.live_figures()));
        }
    }

    /// The rate and the p99 of late, as far as they are known.
    fn live_figures(&self) -> String {
        let mut figures = String::new();
        if let Some(((from, first), (to, last))) = self.recent.front().zip(self.recent.back())
            && to > from
        {
            let rate = last.saturating_sub(*first) as f64 / (*to - *from).as_secs_f64();
            let decimals = usize::from(rate < 10.0);
            figures += &format!(", {rate:.decimals$}/s");
        }
        figures.extend(self.activity.recent_p99().map(|p99| format!(", p99 {}", duration::show(p99))));
        figures
    }

    fn line(&self) -> String {
        let total = self.activity.total();
        let done = self.activity.done().min(total);
        let rounded_ms = self.since.elapsed().as_millis().next_multiple_of(100);
        let elapsed = duration::show(Duration::from_millis(rounded_ms as u64));
        format!("{}: {done} of {total} after {elapsed}", escape_line(&self.activity.label))
    }
}
