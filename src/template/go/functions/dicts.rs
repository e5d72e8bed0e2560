//! sprig's functions on maps. `set`, `unset` and the merges change their first argument in place.

use std::collections::HashSet;

use super::{ANY, Entries, Function, Library, Outcome, Val, function};

/// `set` is not charged for the size of its arguments, so it pays this for the entry that it adds.
const STEPS_PER_SET: usize = 8;

pub(super) const FUNCTIONS: &[Function] = &[
    // Building
    function("dict", 0..=ANY, |_, args| Ok(dict(args))),
    function("deepCopy mustDeepCopy", 1..=1, |_, args| Ok(deep_copy(&args[0]))),
    function("pick", 1..=ANY, |_, args| filter_keys(args, |is_named| is_named)),
    function("omit", 1..=ANY, |_, args| filter_keys(args, |is_named| !is_named)),
    // Reading
    function("get", 2..=2, |_, args| Ok(entry(&args[0], &args[1])?.unwrap_or("".into()))),
    function("hasKey", 2..=2, |_, args| Ok(entry(&args[0], &args[1])?.is_some().into())),
    function("pluck", 1..=ANY, |_, args| pluck(&args[0], &args[1..])),
    function("dig", 3..=ANY, |_, args| dig(args)),
    function("keys", 0..=ANY, |_, args| keys(args)),
    function("values", 1..=1, |_, args| Ok(entries(&args[0])?.into_values().collect())),
    // Changing in place
    function("set", 3..=3, set),
    function("unset", 2..=2, |_, args| unset(&args[0], &args[1])),
    function("merge mustMerge", 1..=ANY, |library, args| merge_all(library, args, OnConflict::KeepOld)),
    function("mergeOverwrite mustMergeOverwrite", 1..=ANY, |library, args| {
        merge_all(library, args, OnConflict::Overwrite)
    }),
];

/// The value at `key`. A missing map is an empty one, as in Go.
fn entry(map: &Val, key: &Val) -> Outcome<Option<Val>> {
    if map.is_nil() {
        return Ok(None);
    }

    let map = map.map()?.borrow();
    Ok(map.get(&key.text()?).cloned())
}

/// A shallow copy of the map's entries. A missing map has none.
fn entries(map: &Val) -> Outcome<Entries> {
    if map.is_nil() {
        return Ok(Entries::new());
    }
    Ok(map.map()?.borrow().clone())
}

/// `dict KEY VALUE...`. A last key without a value gets an empty string.
fn dict(args: &[Val]) -> Val {
    let entries = args.chunks(2).map(|pair| {
        let key = pair[0].to_string();
        let value = pair.get(1).cloned().unwrap_or("".into());
        (key.into(), value)
    });
    entries.collect::<Entries>().into()
}

fn deep_copy(value: &Val) -> Val {
    match value {
        Val::List(items) => items.iter().map(deep_copy).collect(),
        Val::Map(map) => {
            let copy: Entries = map.borrow().iter().map(|(key, entry)| (key.clone(), deep_copy(entry))).collect();
            copy.into()
        }
        scalar => scalar.clone(),
    }
}

/// `pick MAP KEY...` and `omit MAP KEY...`. `keeps` is told whether an entry's key is among the arguments.
fn filter_keys(args: &[Val], keeps: fn(bool) -> bool) -> Outcome {
    let mut map = entries(&args[0])?;
    let named = args[1..].iter().map(Val::text).collect::<Outcome<HashSet<_>>>()?;

    map.retain(|key, _| keeps(named.contains(key)));
    Ok(map.into())
}

/// The value at `key` in each of the maps that has one.
fn pluck(key: &Val, maps: &[Val]) -> Outcome {
    let mut found = Vec::new();
    for map in maps {
        found.extend(entry(map, key)?);
    }
    Ok(found.into())
}

/// `dig KEY... DEFAULT MAP` follows the keys through nested maps.
fn dig(args: &[Val]) -> Outcome {
    let keys = &args[..args.len() - 2];
    let default = &args[args.len() - 2];

    let mut value = args[args.len() - 1].clone();
    for key in keys {
        let Some(inner) = entry(&value, key)? else { return Ok(default.clone()) };
        value = inner;
    }
    Ok(value)
}

fn keys(maps: &[Val]) -> Outcome {
    let mut keys = Vec::new();
    for map in maps {
        keys.extend(entries(map)?.into_keys().map(Val::from));
    }
    Ok(keys.into())
}

/// `set MAP KEY VALUE`
fn set(library: &mut Library<'_>, args: &[Val]) -> Outcome {
    let map = &args[0];
    library.budget.spend(STEPS_PER_SET)?;
    library.changed_maps.push(map.clone());

    let entries = map.map()?;
    let key = args[1].text()?;
    entries.borrow_mut().insert(key, args[2].clone());
    Ok(map.clone())
}

fn unset(map: &Val, key: &Val) -> Outcome {
    let entries = map.map()?;
    let key = key.text()?;
    entries.borrow_mut().remove(&key);
    Ok(map.clone())
}

/// What a merge does with a key that both maps have, unless both values are maps.
#[derive(Clone, Copy, PartialEq)]
enum OnConflict {
    /// The old value stays, unless it is false, zero or empty.
    KeepOld,
    Overwrite,
}

/// Merges the other maps into the first, in order, and returns the first.
fn merge_all(library: &mut Library<'_>, maps: &[Val], on_conflict: OnConflict) -> Outcome {
    // The sources are copied first, so that a map can be merged into one of its own parts.
    let sources: Vec<Val> = maps[1..].iter().map(deep_copy).collect();
    let target = if maps[0].is_nil() { Entries::new().into() } else { maps[0].clone() };

    for source in &sources {
        merge(library, &target, source, on_conflict)?;
    }
    Ok(target)
}

fn merge(library: &mut Library<'_>, target: &Val, source: &Val, on_conflict: OnConflict) -> Outcome<()> {
    library.changed_maps.push(target.clone());

    for (key, new) in entries(source)? {
        let old = entry(target, &key.clone().into())?;
        match (old, &new) {
            (Some(old @ Val::Map(_)), Val::Map(_)) => merge(library, &old, &new, on_conflict)?,
            (Some(old), _) if old.is_true() && on_conflict == OnConflict::KeepOld => {}
            _ => {
                target.map()?.borrow_mut().insert(key, new);
            }
        }
    }
    Ok(())
}
