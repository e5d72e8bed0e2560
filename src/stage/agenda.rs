//! What is to be played on one object, and when. Nothing here does I/O or reads the run's clock.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    condition::Subject,
    fields::Fields,
    rule::Rule,
    timing::{self, Complain},
};
use crate::{error::Result, state::Sighting};

/// Rules that follow from each other's writes with less of a wait than this may be caught in a loop.
pub(super) const HASTY: Duration = Duration::from_millis(100);
/// This many such plays in a row are taken for one.
pub(super) const LONGEST_STREAK: u32 = 100;

/// A loop may pass through another writer, such as the kubelet. It shows as this many plays in a row, each in haste
/// after the last, while the script sends nothing.
const LONGEST_RALLY: u32 = 1000;

/// What an object is judged by.
pub(super) struct Judge<'a> {
    pub rules: &'a [Arc<Rule>],
    /// What the rules look at.
    pub fields: &'a Fields,
    pub seed: u64,
    /// Stage documents may be played on the object now. Those for pods and nodes stand in for a kubelet.
    pub takes_drawn: bool,
    pub complain: Complain<'a>,
    /// Hears of a rule that fits, and whose wait cannot be worked out.
    pub fail: Complain<'a>,
}

/// A rule that is waiting for its time. Rules are known by their position among those of the kind.
#[derive(Clone, Copy)]
struct Appointment {
    rule: usize,
    due: Duration,
    /// How many hasty plays have led to this one.
    streak: u32,
}

/// A rule to play now.
pub(super) struct Turn {
    pub rule: Arc<Rule>,
    pub due: Duration,
    pub sighting: Sighting,
    pub plays: u64,
    /// This counts the play itself.
    pub streak: u32,
    pub is_runaway: bool,
}

/// Plays in quick succession, whoever has caused them.
#[derive(Default)]
struct Rally {
    length: u32,
    last_play: Duration,
    /// How many requests the script had sent by then.
    requests: u64,
}

#[derive(Default)]
pub(super) struct Agenda {
    /// The versions that have not been judged yet, oldest first.
    unread: VecDeque<Sighting>,
    /// The last version that was judged. It is dropped once no rule can need it.
    latest: Option<Sighting>,
    version: u64,
    /// The script's rules that fitted that version.
    fitting: Vec<usize>,
    appointments: Vec<Appointment>,
    /// The version for which a Stage was last drawn.
    drawn_for: Option<u64>,
    /// Stages could not be played at the last look, so their wait starts only when they can.
    was_held_back: bool,
    /// The versions that the last play made, and its streak.
    written: Vec<u64>,
    written_streak: u32,
    /// The streak that led to the latest version.
    streak: u32,
    plays: u64,
    rally: Rally,
}

impl Agenda {
    /// The agenda of an object that a play with this streak has created.
    pub fn after_streak(streak: u32) -> Self {
        Self { streak, ..Self::default() }
    }

    pub fn note(&mut self, sightings: VecDeque<Sighting>) {
        for sighting in sightings {
            sighting.join(&mut self.unread);
        }
    }

    /// The newest version that is at hand.
    pub fn newest(&self) -> Option<&Sighting> {
        self.unread.back().or(self.latest.as_ref())
    }

    /// Judges each unread version, and makes and cancels appointments.
    pub fn catch_up(&mut self, judge: &Judge<'_>, now: Duration) -> Result<()> {
        let mut object = None;
        while let Some(sighting) = self.unread.pop_front() {
            self.follow_streak(sighting.version);
            if judge.rules.iter().any(|rule| !rule.is_drawn()) {
                let parsed = object.insert(judge.fields.read(&sighting.json)?);
                self.judge_edges(judge, &Subject::new(parsed, sighting.holds, judge.seed, self.plays), sighting.at);
            }
            self.latest = Some(sighting);
        }

        if judge.rules.iter().any(|rule| rule.is_drawn()) {
            self.judge_drawn(judge, object, now)?;
        }
        if self.appointments.is_empty() && !self.was_held_back {
            self.latest = None;
        }
        Ok(())
    }

    fn follow_streak(&mut self, version: u64) {
        let is_first = self.version == 0;
        if self.written.contains(&version) {
            self.streak = self.written_streak;
        } else if version != self.version && !is_first {
            self.streak = 0;
        }
        self.version = version;
    }

    fn judge_edges(&mut self, judge: &Judge<'_>, subject: &Subject<'_>, at: Duration) {
        for (position, rule) in judge.rules.iter().enumerate().filter(|(_, rule)| !rule.is_drawn()) {
            let did_fit = self.fitting.contains(&position);
            if !fits(rule, subject, judge) {
                self.fitting.retain(|other| *other != position);
                self.appointments.retain(|appointment| appointment.rule != position);
            } else if !did_fit {
                self.fitting.push(position);
                self.appoint(judge, position, subject, at);
            }
        }
    }

    /// `object` is the latest version, if that has been parsed already.
    fn judge_drawn(&mut self, judge: &Judge<'_>, object: Option<Value>, now: Duration) -> Result<()> {
        if judge.takes_drawn && (self.drawn_for == Some(self.version) || self.is_behind_own_write()) {
            return Ok(());
        }
        self.appointments.retain(|appointment| !judge.rules[appointment.rule].is_drawn());

        let was_held_back = std::mem::replace(&mut self.was_held_back, !judge.takes_drawn);
        self.drawn_for = judge.takes_drawn.then_some(self.version);
        let Some(latest) = self.latest.clone().filter(|_| judge.takes_drawn) else { return Ok(()) };

        let object = object.map_or_else(|| judge.fields.read(&latest.json), Ok)?;
        let subject = Subject::new(&object, latest.holds, judge.seed, self.plays);
        let numbered = judge.rules.iter().map(Arc::as_ref).enumerate();
        let (positions, fitting): (Vec<usize>, Vec<&Rule>) =
            numbered.filter(|(_, rule)| rule.is_drawn() && fits(rule, &subject, judge)).unzip();

        let Some(drawn) = timing::draw(&fitting, &subject, judge.complain) else { return Ok(()) };
        let since = if was_held_back { latest.at.max(now) } else { latest.at };
        self.appoint(judge, positions[drawn], &subject, since);
        Ok(())
    }

    fn appoint(&mut self, judge: &Judge<'_>, position: usize, subject: &Subject<'_>, since: Duration) {
        let rule = &judge.rules[position];
        let wait = match rule.wait_for(subject, judge.complain) {
            Ok(wait) => wait,
            Err(error) => return (judge.fail)(rule, error),
        };

        let streak = if wait < HASTY { self.streak } else { 0 };
        self.appointments.push(Appointment { rule: position, due: since + wait, streak });
    }

    /// Until the watch shows what the last play wrote, it is not known which rules still fit.
    fn is_behind_own_write(&self) -> bool {
        self.written.last().is_some_and(|written| self.version < *written)
    }

    pub fn next_due(&self) -> Option<Duration> {
        let dues = self.appointments.iter().map(|appointment| appointment.due);
        dues.min().filter(|_| !self.is_behind_own_write())
    }

    /// Takes the appointment that is due first. Of equal ones, the earlier rule goes first.
    pub fn take_turn(&mut self, rules: &[Arc<Rule>], now: Duration, requests: u64) -> Option<Turn> {
        let numbered = self.appointments.iter().enumerate();
        let (position, _) = numbered.min_by_key(|(_, appointment)| (appointment.due, appointment.rule))?;
        let Appointment { rule, due, streak } = self.appointments.swap_remove(position);

        self.plays += 1;
        self.written_streak = streak + 1;

        let goes_on = now < self.rally.last_play + HASTY && requests == self.rally.requests;
        self.rally = Rally { length: if goes_on { self.rally.length + 1 } else { 1 }, last_play: now, requests };
        let is_runaway = streak >= LONGEST_STREAK || self.rally.length > LONGEST_RALLY;

        let sighting = self.latest.clone()?;
        Some(Turn { rule: rules[rule].clone(), due, sighting, plays: self.plays, streak: streak + 1, is_runaway })
    }

    /// Notes the versions that the server's answers to a play had.
    pub fn finish_turn(&mut self, written: Vec<u64>) {
        self.written = written;
    }
}

/// A rule whose conditions cannot be judged does not fit. Often, a field is just not there yet.
fn fits(rule: &Rule, subject: &Subject<'_>, judge: &Judge<'_>) -> bool {
    subject.meets(&rule.conditions).unwrap_or_else(|error| {
        (judge.complain)(rule, error);
        false
    })
}
