//! Reads paces: `{ to = 100, rate = 10 }` and its other forms.

use std::{sync::Arc, time::Duration};

use mlua::Value;
use rand::RngExt;

use super::{
    branch::Branch,
    value::{self, Contents, Fields},
};
use crate::{
    error::{Error, Result},
    schedule::{Arrivals, Pace, Speed, check_rate},
    template::MAX_REPLICAS,
};

const MAX_READS: usize = 100_000_000;

/// What `scale` is to do: a size to reach or offsets to replay, how fast, and where.
pub(super) struct Growth {
    /// This is 0 if the pace lists offsets.
    pub replicas: usize,
    pub pace: Pace,
    /// The field `per`, which is nil without one.
    pub per: Value,
}

/// Reads a number of replicas, or a pace with `to` or `at`.
pub(super) fn growth(given: &Value) -> Result<Growth> {
    if !given.is_table() {
        let replicas = replicas("replicas", given)?;
        return Ok(Growth { replicas, pace: Pace::default(), per: Value::Nil });
    }

    let fields = Fields::of("a pace", given, &["to", "over", "rate", "arrivals", "per", "at"])?;
    let per = fields.get("per").clone();
    let Some(offsets) = fields.optional("at", offsets)? else {
        let replicas = replicas("a pace's to", fields.get("to"))?;
        return Ok(Growth { replicas, pace: pace(&fields)?, per });
    };

    if let Some(other) = ["to", "over", "rate", "arrivals"].into_iter().find(|name| !fields.get(name).is_nil()) {
        return Err(Error::input(format!("a pace with at has no use for {other}: each offset makes one member")));
    }
    Ok(Growth { replicas: 0, pace: Pace { speed: Speed::At(offsets), ..Pace::default() }, per })
}

/// The size that `resize` is to give, which may be a function, and how fast to get there.
pub(super) struct Resizing {
    /// How errors name the size.
    pub what: &'static str,
    pub size: Value,
    pub pace: Pace,
}

/// Reads a size, or a pace whose `to` is that size.
pub(super) fn resizing(given: &Value) -> Result<Resizing> {
    if !given.is_table() {
        return Ok(Resizing { what: "replicas", size: given.clone(), pace: Pace::default() });
    }

    let fields = Fields::of("a pace", given, &["to", "over", "rate", "arrivals"])?;
    Ok(Resizing { what: "a pace's to", size: fields.get("to").clone(), pace: pace(&fields)? })
}

pub(super) fn replicas(what: &str, given: &Value) -> Result<usize> {
    value::count(what, given, MAX_REPLICAS)
}

fn offsets(what: &str, given: &Value) -> Result<Arc<[Duration]>> {
    match value::contents(what, value::table(what, given)?)? {
        Contents::List(items) => {
            (1..).zip(&items).map(|(place, item)| value::duration(&format!("at[{place}]"), item)).collect()
        }
        Contents::Map(entries) if entries.is_empty() => {
            Err(Error::input("at has no offsets, so there is nothing to replay"))
        }
        Contents::Map(_) => Err(Error::input("at must be a list of offsets, without names")),
    }
}

/// Reads a pace that has no `to`.
pub(super) fn without_size(what: &str, given: &Value) -> Result<Pace> {
    let fields = Fields::of(what, given, &["over", "rate", "arrivals"])?;
    pace(&fields)
}

/// Reads a pace with a `duration` or a `count`, and gives the number of reads too.
pub(super) fn of_reads(given: &Value, default_count: Option<usize>) -> Result<(usize, Pace)> {
    if let (Value::Nil, Some(count)) = (given, default_count) {
        return Ok((count, Pace::default()));
    }

    let fields = Fields::of("the pace of read", given, &["rate", "duration", "count", "over", "arrivals"])?;
    let pace = pace(&fields)?;
    let count = fields.optional("count", |what, given| value::count(what, given, MAX_READS))?;

    let count = match (count, fields.optional("duration", value::duration)?) {
        (Some(_), Some(_)) => return Err(Error::input("a pace takes either count or duration, not both")),
        (None, Some(duration)) => count_within(duration, &pace.speed)?,
        (count, None) => count.or(default_count).ok_or_else(|| Error::input("read needs a duration or a count"))?,
    };
    if count == 0 {
        return Err(Error::input("at this pace, not one read would be sent"));
    }
    Ok((count, pace))
}

fn count_within(duration: Duration, speed: &Speed) -> Result<usize> {
    let mean_rate = match *speed {
        Speed::Rate(rate) => rate,
        Speed::Ramp { from, to } => f64::midpoint(from, to),
        _ => return Err(Error::input("a pace with a duration needs a finite rate").hint("a burst takes a count")),
    };

    let count = (mean_rate * duration.as_secs_f64()).round();
    if count > MAX_READS as f64 {
        return Err(Error::input(format!("that is {count} reads, and the limit is {MAX_READS}")));
    }
    Ok(count as usize)
}

fn pace(fields: &Fields) -> Result<Pace> {
    let over = fields.optional("over", value::duration)?;
    let rate = fields.optional("rate", speed)?;
    let speed = match (over, rate) {
        (Some(_), Some(_)) => return Err(Error::input("a pace takes either over or rate, not both")),
        (Some(length), None) => Speed::Over(length),
        (None, rate) => rate.unwrap_or_default(),
    };

    Ok(Pace { speed, arrivals: arrivals(fields)? })
}

/// Reads the field `arrivals`. Poisson arrivals draw their seed from the current branch.
pub(super) fn arrivals(fields: &Fields) -> Result<Arrivals> {
    let choices = [("even", false), ("poisson", true)];
    let is_poisson = fields.optional("arrivals", |what, given| value::choice(what, given, &choices))?;
    if is_poisson != Some(true) {
        return Ok(Arrivals::Even);
    }

    let seed = Branch::current().draw(|random| random.random());
    Ok(Arrivals::Poisson { seed })
}

/// Reads requests a second: one number, `math.huge` for a burst, or the two ends of a ramp.
fn speed(what: &str, given: &Value) -> Result<Speed> {
    let Value::Table(ends) = given else {
        return match value::number(what, given)? {
            f64::INFINITY => Ok(Speed::Burst),
            rate => check_rate(what, rate).map(Speed::Rate),
        };
    };

    let [from, to] = value::pair(what, ends)?;
    let from = value::number(what, &from)?;
    let to = value::number(what, &to)?;

    // The slower end of a ramp may be 0.
    let slower = from.min(to);
    if slower != 0.0 {
        check_rate(what, slower)?;
    }
    check_rate(what, from.max(to))?;
    Ok(Speed::Ramp { from, to })
}
