//! sprig's list, dict, default and type functions.

use super::{
    ANY, Library, Outcome, Row, Val,
    strings::{bytes, count},
};
use crate::template::go::value::Entries;

pub(super) const ROWS: &[Row] = &[
    ("list tuple", 0..=ANY, |_, a| Ok(a.to_vec().into())),
    ("first mustFirst", 1..=1, |_, a| Ok(a[0].list()?.first().cloned().unwrap_or_default())),
    ("last mustLast", 1..=1, |_, a| Ok(a[0].list()?.last().cloned().unwrap_or_default())),
    ("rest mustRest", 1..=1, |_, a| Ok(a[0].list()?.iter().skip(1).cloned().collect())),
    ("initial mustInitial", 1..=1, |_, a| {
        Ok(a[0].list()?.split_last().map_or(Vec::new(), |(_, rest)| rest.to_vec()).into())
    }),
    ("append push mustAppend mustPush", 2..=2, |_, a| Ok([a[0].list()?, &a[1..]].concat().into())),
    ("prepend mustPrepend", 2..=2, |_, a| Ok([&a[1..], a[0].list()?].concat().into())),
    ("concat", 0..=ANY, |_, a| Ok(a.iter().map(Val::list).collect::<Outcome<Vec<_>>>()?.concat().into())),
    ("reverse mustReverse", 1..=1, |_, a| Ok(a[0].list()?.iter().rev().cloned().collect())),
    ("uniq mustUniq", 1..=1, |_, a| {
        let mut seen = std::collections::HashSet::new();
        Ok(a[0]
            .list()?
            .iter()
            .filter(|item| seen.insert(item.to_json().map(|json| json.to_string())))
            .cloned()
            .collect())
    }),
    ("without mustWithout", 1..=ANY, |it, a| {
        it.budget.spend(a.len() * a[0].list()?.len())?;
        Ok(a[0].list()?.iter().filter(|item| !holds(&a[1..], item)).cloned().collect())
    }),
    ("has mustHas", 2..=2, |_, a| Ok((!matches!(a[1], Val::Nil) && holds(a[1].list()?, &a[0])).into())),
    ("compact mustCompact", 1..=1, |_, a| Ok(a[0].list()?.iter().filter(|item| item.is_true()).cloned().collect())),
    ("slice mustSlice", 1..=4, |_, a| slice(a)),
    ("chunk mustChunk", 2..=2, |_, a| match count(&a[0])? {
        0 => Err("the size must be at least 1".into()),
        size => Ok(a[1].list()?.chunks(size).map(<[Val]>::to_vec).collect()),
    }),
    ("dict", 0..=ANY, |_, a| {
        Ok(a.chunks(2)
            .map(|pair| (pair[0].to_string().into(), pair.get(1).cloned().unwrap_or("".into())))
            .collect::<Entries>()
            .into())
    }),
    ("get", 2..=2, |_, a| Ok(entry(&a[0], &a[1])?.unwrap_or("".into()))),
    ("hasKey", 2..=2, |_, a| Ok(entry(&a[0], &a[1])?.is_some().into())),
    ("set", 3..=3, |it, a| {
        it.budget.spend(8)?;
        it.changed.push(a[0].clone());
        a[0].map()?.borrow_mut().insert(a[1].text()?, a[2].clone());
        Ok(a[0].clone())
    }),
    ("unset", 2..=2, |_, a| {
        a[0].map()?.borrow_mut().remove(&a[1].text()?);
        Ok(a[0].clone())
    }),
    ("pluck", 1..=ANY, |_, a| a[1..].iter().filter_map(|map| entry(map, &a[0]).transpose()).collect()),
    ("dig", 3..=ANY, |_, a| {
        let (keys, tail) = a.split_at(a.len() - 2);
        let found =
            keys.iter().try_fold(Some(tail[1].clone()), |map, key| map.map_or(Ok(None), |map| entry(&map, key)))?;
        Ok(found.unwrap_or_else(|| tail[0].clone()))
    }),
    ("keys", 0..=ANY, |_, a| {
        Ok(a.iter()
            .map(|map| Ok(entries(map)?.into_keys()))
            .collect::<Outcome<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect())
    }),
    ("values", 1..=1, |_, a| Ok(entries(&a[0])?.into_values().collect())),
    ("pick", 1..=ANY, |_, a| filter_keys(a, true)),
    ("omit", 1..=ANY, |_, a| filter_keys(a, false)),
    ("merge mustMerge", 1..=ANY, |it, a| merge_all(it, a, false)),
    ("mergeOverwrite mustMergeOverwrite", 1..=ANY, |it, a| merge_all(it, a, true)),
    ("deepCopy mustDeepCopy", 1..=1, |_, a| Ok(deep_copy(&a[0]))),
    ("default", 1..=2, |_, a| Ok(a.get(1).filter(|given| given.is_true()).unwrap_or(&a[0]).clone())),
    ("empty", 1..=1, |_, a| Ok((!a[0].is_true()).into())),
    ("coalesce", 0..=ANY, |_, a| Ok(a.iter().find(|it| it.is_true()).cloned().unwrap_or_default())),
    ("all", 0..=ANY, |_, a| Ok(a.iter().all(Val::is_true).into())),
    ("any", 0..=ANY, |_, a| Ok(a.iter().any(Val::is_true).into())),
    ("ternary", 3..=3, |_, a| match a[2] {
        Val::Bool(holds) => Ok(a[usize::from(!holds)].clone()),
        _ => Err(format!("the condition must be a bool, not {}", a[2].kind())),
    }),
    ("fail", 1..=1, |_, a| Err(a[0].to_string())),
    ("kindOf", 1..=1, |_, a| Ok(a[0].kind().into())),
    ("kindIs", 2..=2, |_, a| Ok((*a[0].text()? == *a[1].kind()).into())),
    ("typeOf", 1..=1, |_, a| Ok(go_type(&a[0]).into())),
    ("typeIs typeIsLike", 2..=2, |_, a| Ok((*a[0].text()? == *go_type(&a[1])).into())),
    ("deepEqual", 2..=2, |_, a| Ok(a[0].deep_equals(&a[1]).into())),
];

fn go_type(value: &Val) -> &'static str {
    match value {
        Val::Nil => "<nil>",
        Val::List(_) => "[]interface {}",
        Val::Map(_) => "map[string]interface {}",
        _ => value.kind(),
    }
}

fn holds(items: &[Val], wanted: &Val) -> bool {
    items.iter().any(|item| item.deep_equals(wanted))
}

/// A missing map is an empty one, as in Go.
fn entry(map: &Val, key: &Val) -> Outcome<Option<Val>> {
    if matches!(map, Val::Nil) { Ok(None) } else { Ok(map.map()?.borrow().get(&key.text()?).cloned()) }
}

fn entries(map: &Val) -> Outcome<Entries> {
    if matches!(map, Val::Nil) { Ok(Entries::new()) } else { Ok(map.map()?.borrow().clone()) }
}

fn filter_keys(arguments: &[Val], keeps_named: bool) -> Outcome {
    let (mut map, named) = (
        entries(&arguments[0])?,
        arguments[1..].iter().map(Val::text).collect::<Outcome<std::collections::HashSet<_>>>()?,
    );
    map.retain(|key, _| named.contains(key) == keeps_named);
    Ok(map.into())
}

fn slice(arguments: &[Val]) -> Outcome {
    let bound = |at: usize, otherwise: usize| arguments.get(at).map_or(Ok(otherwise), count);
    if let Val::Str(text) = &arguments[0] {
        return bytes(text, bound(1, 0)?, bound(2, text.len())?).map(Val::from);
    }
    let items = arguments[0].list()?;
    let (start, end) = (bound(1, 0)?, bound(2, items.len())?);
    items
        .get(start..end)
        .map(|part| part.to_vec().into())
        .ok_or_else(|| format!("{start} to {end} is out of range for {} items", items.len()))
}

fn deep_copy(value: &Val) -> Val {
    match value {
        Val::List(items) => items.iter().map(deep_copy).collect(),
        Val::Map(map) => {
            map.borrow().iter().map(|(key, entry)| (key.clone(), deep_copy(entry))).collect::<Entries>().into()
        }
        scalar => scalar.clone(),
    }
}

fn merge_all(library: &mut Library<'_>, maps: &[Val], overwrites: bool) -> Outcome {
    // Copied first, so that a map can be merged into one of its own parts.
    let sources: Vec<Val> = maps[1..].iter().map(deep_copy).collect();
    let into = if matches!(maps[0], Val::Nil) { Entries::new().into() } else { maps[0].clone() };
    sources.iter().try_for_each(|source| merge(library, &into, source, overwrites))?;
    Ok(into)
}

fn merge(library: &mut Library<'_>, into: &Val, from: &Val, overwrites: bool) -> Outcome<()> {
    library.changed.push(into.clone());
    for (key, new) in entries(from)? {
        match (entry(into, &key.clone().into())?, &new) {
            (Some(old @ Val::Map(_)), Val::Map(_)) => merge(library, &old, &new, overwrites)?,
            (Some(old), _) if old.is_true() && !overwrites => {}
            _ => drop(into.map()?.borrow_mut().insert(key, new)),
        }
    }
    Ok(())
}
