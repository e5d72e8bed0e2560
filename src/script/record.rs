//! `record` and `now`: figures of the script's own, and the clock to take them by.

use mlua::{Lua, Value};

use super::{
    Session,
    binding::Values,
    branch::Branch,
    value::{self, Fields},
};
use crate::{
    error::{Error, Result},
    metrics::{self, Sample},
    state::States,
};

const MAX_NAME_BYTES: usize = 200;
/// The sum of all samples must stay finite, since JSON has no infinity.
const LARGEST_NUMBER: f64 = 1e300;

impl Session {
    pub(super) fn record(&self, _: &Lua, given: Values) -> Result<()> {
        let [name, given_number, options] = given.at_most("record")?;
        let name = value::text("a value's name", &name)?;
        self.check_value_name(&name)?;

        let number = value::number(&format!("the value of {name}"), &given_number)?;
        if number.abs() > LARGEST_NUMBER {
            return Err(value::wrong(
                &format!("the value of {name}"),
                "a finite number, of at most 1e300",
                &given_number,
            ));
        }

        let higher_is_better = value::optional("the options of record", &options, higher_is_better)?.flatten();
        let phases = Branch::current().phases;
        let at = self.setup.context.clock.now();
        self.transcript().recordings.add(&Sample { name: &name, number, higher_is_better, phases: &phases, at })
    }

    pub(super) fn now(&self, _: &Lua, given: Values) -> Result<f64> {
        let [] = given.at_most("now")?;
        Ok(self.setup.context.clock.now().as_secs_f64())
    }

    /// A gate must never be in doubt about what a name stands for.
    pub(super) fn check_value_name(&self, name: &str) -> Result<()> {
        let is_of_phase = |(start, _)| self.transcript().phases.iter().any(|phase| phase.name == start);

        let fault = if name.is_empty() || name.len() > MAX_NAME_BYTES {
            format!("a name has 1 to {MAX_NAME_BYTES} bytes")
        } else if name.contains(|character: char| character == '*' || character.is_control()) {
            "it has a * or a control character".to_owned()
        } else if self.has_form_of_metric(name) {
            "a metric may have that name".to_owned()
        } else if name.split_once('/').is_some_and(is_of_phase) {
            "it starts with the name of a phase, which is added by itself".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::input(format!("{} cannot name a value: {fault}", value::quoted(name))))
    }

    /// Whether a name, with or without a phase before it, is that of a request's or a state's metric.
    pub(super) fn has_form_of_metric(&self, name: &str) -> bool {
        let is_state = |kind: &str, state: &str| {
            let catalog = self.catalog.borrow();
            let Some(kind) = catalog.get(kind) else { return kind == "*" && States::is_built_in(state) };
            States::is_built_in(state) || kind.states.iter().any(|defined| defined.name == state)
        };

        let without_phase = name.split_once('/').map(|(_, bare)| bare);
        [name].into_iter().chain(without_phase).any(|bare| metrics::has_form_of_metric(bare, is_state))
    }
}

fn higher_is_better(what: &str, options: &Value) -> Result<Option<bool>> {
    let fields = Fields::of(what, options, &["higher_is_better"])?;
    fields.optional("higher_is_better", value::flag)
}
