//! Bars on a terminal, and plain lines elsewhere.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};

use super::console::{Console, harmless};
use crate::{
    context::{Activity, Board},
    input::duration,
};

const LINE_EVERY: Duration = Duration::from_secs(5);
const MOST_SHOWN: usize = 12;

struct Shown {
    activity: Arc<Activity>,
    bar: Option<ProgressBar>,
    since: Instant,
    last_line: Instant,
}

pub(super) struct Progress<'a> {
    console: &'a Console,
    board: Board,
    shown: Vec<Shown>,
}

impl<'a> Progress<'a> {
    pub fn new(console: &'a Console, board: Board) -> Self {
        Self { console, board, shown: Vec::new() }
    }

    pub fn refresh(&mut self) {
        // Only this still holds an activity that is over.
        for over in self.shown.extract_if(.., |shown| Arc::strong_count(&shown.activity) == 1) {
            if let Some(bar) = &over.bar {
                bar.finish_and_clear();
                self.console.bars.remove(bar);
            }
            self.console.log(&over.line());
        }
        for activity in self.board.activities() {
            if self.shown.len() < MOST_SHOWN && !self.shown.iter().any(|shown| Arc::ptr_eq(&shown.activity, &activity))
            {
                let bar = self.console.has_bars().then(|| self.bar(&activity.label));
                self.shown.push(Shown { activity, bar, since: Instant::now(), last_line: Instant::now() });
            }
        }
        for shown in &mut self.shown {
            let (done, total) = shown.activity.counts();
            if let Some(bar) = &shown.bar {
                bar.set_length(total);
                bar.set_position(done);
            } else if shown.last_line.elapsed() >= LINE_EVERY {
                shown.last_line = Instant::now();
                self.console.log(&shown.line());
            }
        }
    }

    fn bar(&self, label: &str) -> ProgressBar {
        let style = ProgressStyle::with_template("{msg:40!} [{bar:24}] {pos}/{len} {elapsed}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        self.console.bars.add(ProgressBar::new(0).with_style(style.progress_chars("=> ")).with_message(harmless(label)))
    }
}

impl Shown {
    fn line(&self) -> String {
        let (done, total) = self.activity.counts();
        let elapsed = Duration::from_millis(self.since.elapsed().as_millis().next_multiple_of(100) as u64);
        format!("{}: {} of {total} after {}", self.activity.label, done.min(total), duration::show(elapsed))
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.refresh();
        self.shown.iter().flat_map(|shown| &shown.bar).for_each(ProgressBar::finish_and_clear);
    }
}
