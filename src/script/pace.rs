//! Reads paces: `{ to = 100, rate = 10 }` and its other forms.

use mlua::Value;
use rand::RngExt;

use super::{
    branch::Branch,
    value::{self, Fields},
};
use crate::{
    error::{Error, Result},
    schedule::{Arrivals, Pace, Speed, check_rate},
    template::MAX_REPLICAS,
};

/// A size to reach, and how fast to get there.
pub(super) struct Resizing {
    pub replicas: usize,
    pub pace: Pace,
}

/// Reads a number of replicas, or a pace whose `to` is that number.
pub(super) fn resizing(given: &Value) -> Result<Resizing> {
    if !given.is_table() {
        let replicas = value::count("replicas", given, MAX_REPLICAS)?;
        return Ok(Resizing { replicas, pace: Pace::default() });
    }

    let fields = Fields::of("a pace", given, &["to", "over", "rate", "arrivals"])?;
    let replicas = fields.required("to", |_, to| value::count("a pace's to", to, MAX_REPLICAS))?;
    Ok(Resizing { replicas, pace: pace(&fields)? })
}

/// Reads a pace that has no `to`.
pub(super) fn without_size(what: &str, given: &Value) -> Result<Pace> {
    let fields = Fields::of(what, given, &["over", "rate", "arrivals"])?;
    pace(&fields)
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
