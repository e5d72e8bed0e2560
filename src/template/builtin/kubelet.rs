//! Turns the parameter `kubelet` into the annotations that tell a kubelet, since a workload's pods inherit those.

use std::time::Duration;

use serde_json::Value;

use crate::{
    error::{Error, Result},
    input::{duration, suggest, type_of},
    names::{DelayAnnotations, FAILURE_CHANCE, RUN_TIME, START_TIME},
};

const FIELDS: [&str; 3] = ["start", "run", "fail"];

/// `may_end` says that the kind's pods can have another `restartPolicy` than `Always`.
pub(super) fn annotate(parameters: &mut Value, may_end: bool) -> Result<()> {
    let Value::Object(fields) = &parameters["kubelet"] else { return Ok(()) };
    if let Some(name) = fields.keys().find(|name| !FIELDS.contains(&name.as_str())) {
        return Err(suggest::unknown("field", name, FIELDS));
    }
    let [start, run, fail] = FIELDS.map(|name| parameters["kubelet"][name].clone());

    let annotations = &mut parameters["annotations"];
    annotate_delay(annotations, START_TIME, &start).map_err(|error| error.at("start"))?;
    annotate_delay(annotations, RUN_TIME, &run).map_err(|error| error.at("run"))?;
    let chance = chance_of(&fail)?;
    if let Some(chance) = chance {
        annotations[FAILURE_CHANCE] = chance.to_string().into();
    }

    let may_fail = chance.is_some_and(|chance| chance > 0.0);
    if run.is_null() && !may_fail {
        return Ok(());
    }

    let restart_policy = &mut parameters["spec"]["restartPolicy"];
    let restarts = !may_end || restart_policy == "Always";
    if restarts && !may_fail {
        return Err(Error::input("run has no effect on a pod whose restartPolicy is Always, unless the pod may fail"));
    }
    if restart_policy.is_null() {
        *restart_policy = if restarts { "Always" } else { "Never" }.into();
    }
    Ok(())
}

fn annotate_delay(annotations: &mut Value, names: DelayAnnotations, given: &Value) -> Result<()> {
    let text = |length: Duration| Value::from(format!("{}s", length.as_secs_f64()));

    match given {
        Value::Null => {}
        Value::Array(ends) => {
            let [least, most] = ends.as_slice() else { return Err(Error::input("a range must be a list of two")) };
            let least = duration::from_json(least)?;
            let most = duration::from_json(most)?;
            if least > most {
                return Err(Error::input("a range must start with its shorter end"));
            }
            annotations[names.least] = text(least);
            annotations[names.most] = text(most);
        }
        exact => {
            annotations[names.least] = text(duration::from_json(exact)?);
            // The kind's defaults may have had a range.
            if let Some(annotations) = annotations.as_object_mut() {
                annotations.remove(names.most);
            }
        }
    }
    Ok(())
}

fn chance_of(fail: &Value) -> Result<Option<f64>> {
    let wrong = |found: &str| Error::input(format!("fail must be true, false or a fraction from 0 to 1, not {found}"));

    match fail {
        Value::Null => Ok(None),
        Value::Bool(fails) => Ok(Some(f64::from(*fails))),
        Value::Number(number) => match number.as_f64() {
            Some(chance @ 0.0..=1.0) => Ok(Some(chance)),
            _ => Err(wrong(&number.to_string())),
        },
        other => Err(wrong(type_of(other))),
    }
}
