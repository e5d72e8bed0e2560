//! Which of several Stages is next, and how long a rule waits before it is played.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{
    condition::Subject,
    rule::{End, Rule, Source, Trigger, Wait},
};
use crate::{
    apiserver::StageValue,
    error::{Error, Result},
    input::duration::{self, LONGEST},
    schedule::Delay,
};

/// Hears of a value in an object that cannot be used, and that is passed over as kwok does.
pub(super) type Complain<'a> = &'a dyn Fn(&Rule, Error);

impl Rule {
    pub(super) fn wait_for(&self, subject: &Subject<'_>, complain: Complain<'_>) -> Result<Duration> {
        let delay = match &self.wait {
            Wait::Within(delay) => *delay,
            Wait::Computed(expression) => {
                let length = expression.project(subject.object).and_then(|value| duration::from_json(&value));
                Delay::exactly(length.map_err(|error| error.at("after"))?)
            }
            Wait::Jittered { least, most } => {
                let length = |end: &End| {
                    let from_object = end.from.as_ref().and_then(|source| {
                        source.length(subject).unwrap_or_else(|error| {
                            complain(self, error.at("its delay"));
                            None
                        })
                    });
                    from_object.or(end.fixed)
                };

                let least = length(least).unwrap_or_default();
                let most = length(most).unwrap_or(least);
                Delay { least: least.min(most), most }
            }
        };

        let is_exact = delay.least == delay.most;
        Ok(if is_exact { delay.least } else { delay.at(subject.draw(&format!("wait {}", self.salt))) })
    }

    /// `None` means that the object gives a weight that is no whole number from 0.
    fn weight_for(&self, subject: &Subject<'_>, complain: Complain<'_>) -> Option<u64> {
        let Trigger::Drawn { weight, weight_from } = &self.trigger else { return None };

        match weight_from.as_ref().map_or(Ok(None), |source| source.whole_number(subject)) {
            Ok(from_object) => from_object.unwrap_or(*weight).try_into().ok(),
            Err(error) => {
                complain(self, error.at("its weight"));
                None
            }
        }
    }
}

/// Draws one of the Stages that fit, and gives its position. Those of weight 0 have a chance only among themselves.
pub(super) fn draw(fitting: &[&Rule], subject: &Subject<'_>, complain: Complain<'_>) -> Option<usize> {
    if fitting.len() < 2 {
        return fitting.len().checked_sub(1);
    }

    let weights: Vec<Option<u64>> = fitting.iter().map(|rule| rule.weight_for(subject, complain)).collect();
    let best = weights.iter().copied().max().flatten();
    let share_of = |weight: &Option<u64>| match best {
        None => 1.0,
        Some(0) => f64::from(weight.is_some()),
        Some(_) => weight.unwrap_or(0) as f64,
    };
    let shares: Vec<f64> = weights.iter().map(share_of).collect();

    let mut rest = subject.draw("choice") * shares.iter().sum::<f64>();
    let drawn = shares.iter().position(|share| {
        rest -= share;
        rest < 0.0
    });
    // Rounding can leave a rest.
    drawn.or_else(|| shares.iter().rposition(|share| *share > 0.0))
}

impl Source {
    /// A duration, or the time until a timestamp. What lies in the past counts as no time.
    fn length(&self, subject: &Subject<'_>) -> Result<Option<Duration>> {
        let text = match self {
            Self::Jq(expression) => match subject.results_of(expression)?.into_iter().next() {
                None => return Ok(None),
                Some(Value::String(text)) => text,
                Some(other) => other.to_string(),
            },
            Self::Cel(expression) => match subject.evaluate(expression)? {
                StageValue::Text(text) => text,
                StageValue::Number(nanoseconds) => {
                    let seconds = (nanoseconds / 1e9).clamp(0.0, LONGEST.as_secs_f64());
                    return duration::from_seconds(seconds).map(Some);
                }
                _ => return Err(Error::input("it must give a duration").at(expression)),
            },
        };

        if let Ok(time) = text.parse::<Timestamp>() {
            let left = Duration::try_from(Timestamp::now().duration_until(time)).unwrap_or_default();
            return Ok(Some(left.min(LONGEST)));
        }
        // Go takes no number without a unit, apart from 0.
        if text.parse::<f64>().is_ok_and(|number| number != 0.0) {
            return Err(Error::input(format!("{text} is not a duration, since it has no unit")));
        }
        duration::parse(&text).map(Some)
    }

    fn whole_number(&self, subject: &Subject<'_>) -> Result<Option<i64>> {
        let not_a_number = || Error::input("it is not a whole number");

        match self {
            Self::Jq(expression) => match subject.results_of(expression)?.first() {
                None => Ok(None),
                Some(Value::String(text)) => text.parse().map(Some).map_err(|error| not_a_number().with_source(error)),
                Some(other) => other.as_f64().map(|number| Some(number as i64)).ok_or_else(not_a_number),
            },
            Self::Cel(expression) => match subject.evaluate(expression)? {
                StageValue::Number(number) => Ok(Some(number as i64)),
                StageValue::Bool(flag) => Ok(Some(flag.into())),
                _ => Err(not_a_number()),
            },
        }
    }
}
