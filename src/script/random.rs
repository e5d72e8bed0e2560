//! `math.random` and `math.randomseed`, which use the current branch's numbers so that a run is repeatable.

use mlua::{Lua, Value};
use rand::RngExt;

use super::{Session, binding::Values, branch::Branch, value};
use crate::{
    error::{Error, Result},
    input::json_number,
};

impl Session {
    pub(super) fn random(&self, _: &Lua, given: Values) -> Result<Value> {
        let range = match given.at_most("math.random")? {
            [Value::Nil, Value::Nil] => {
                let fraction = Branch::current().draw(|random| random.random());
                return Ok(Value::Number(fraction));
            }
            [Value::Integer(0), Value::Nil] => i64::MIN..=i64::MAX,
            [most, Value::Nil] => 1..=bound(&most)?,
            [least, most] => bound(&least)?..=bound(&most)?,
        };
        if range.is_empty() {
            return Err(Error::input("the interval of math.random is empty"));
        }

        let number = Branch::current().draw(|random| random.random_range(range));
        Ok(Value::Integer(number))
    }

    /// Mixes the script's seed with the run's, so that another `--seed` still changes whatever is random.
    pub(super) fn randomseed(&self, _: &Lua, given: Values) -> Result<()> {
        let script_seed: Vec<String> = given.all().iter().map(value::describe).collect();
        Branch::current().reseed(&format!("{} {script_seed:?}", self.setup.seed));
        Ok(())
    }
}

fn bound(given: &Value) -> Result<i64> {
    let whole = match given {
        Value::Integer(number) => Some(*number),
        Value::Number(number) => json_number(*number).and_then(|number| number.as_i64()),
        _ => None,
    };
    whole.ok_or_else(|| value::wrong("a bound of math.random", "a whole number", given))
}
