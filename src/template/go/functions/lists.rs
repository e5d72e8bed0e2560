//! sprig's list functions. None changes its list in place.

use std::collections::HashSet;

use super::{ANY, Function, Library, Outcome, Val, function, strings::byte_range};

pub(super) const FUNCTIONS: &[Function] = &[
    // Building
    function("list tuple", 0..=ANY, |_, args| Ok(args.to_vec().into())),
    function("append push mustAppend mustPush", 2..=2, |_, args| Ok([args[0].list()?, &args[1..]].concat().into())),
    function("prepend mustPrepend", 2..=2, |_, args| Ok([&args[1..], args[0].list()?].concat().into())),
    function("concat", 0..=ANY, |_, args| concat(args)),
    function("reverse mustReverse", 1..=1, |_, args| Ok(args[0].list()?.iter().rev().cloned().collect())),
    // Taking parts
    function("first mustFirst", 1..=1, |_, args| Ok(args[0].list()?.first().cloned().unwrap_or_default())),
    function("last mustLast", 1..=1, |_, args| Ok(args[0].list()?.last().cloned().unwrap_or_default())),
    function("rest mustRest", 1..=1, |_, args| Ok(args[0].list()?.iter().skip(1).cloned().collect())),
    function("initial mustInitial", 1..=1, |_, args| Ok(all_but_last(args[0].list()?))),
    function("slice mustSlice", 1..=4, |_, args| slice(args)),
    function("chunk mustChunk", 2..=2, |_, args| chunk(args[0].count()?, &args[1])),
    // Searching and filtering
    function("has mustHas", 2..=2, |_, args| has(&args[0], &args[1])),
    function("uniq mustUniq", 1..=1, |_, args| Ok(unique(args[0].list()?))),
    function("without mustWithout", 1..=ANY, without),
    function("compact mustCompact", 1..=1, |_, args| Ok(compact(args[0].list()?))),
];

fn concat(lists: &[Val]) -> Outcome {
    let lists = lists.iter().map(Val::list).collect::<Outcome<Vec<_>>>()?;
    Ok(lists.concat().into())
}

fn all_but_last(items: &[Val]) -> Val {
    let end = items.len().saturating_sub(1);
    items[..end].to_vec().into()
}

/// `slice LIST [START [END]]`. It also cuts a string, as Go's own `slice` does.
fn slice(args: &[Val]) -> Outcome {
    let bound = |position: usize, default: usize| args.get(position).map_or(Ok(default), Val::count);

    if let Val::Str(text) = &args[0] {
        return byte_range(text, bound(1, 0)?, bound(2, text.len())?).map(Val::from);
    }

    let items = args[0].list()?;
    let start = bound(1, 0)?;
    let end = bound(2, items.len())?;
    match items.get(start..end) {
        Some(part) => Ok(part.to_vec().into()),
        None => Err(format!("{start} to {end} is out of range for {} items", items.len())),
    }
}

fn chunk(size: usize, list: &Val) -> Outcome {
    if size == 0 {
        return Err("the size must be at least 1".into());
    }
    Ok(list.list()?.chunks(size).map(<[Val]>::to_vec).collect())
}

fn contains(items: &[Val], wanted: &Val) -> bool {
    items.iter().any(|item| item.deep_equals(wanted))
}

/// A missing list has no items.
fn has(wanted: &Val, list: &Val) -> Outcome {
    if list.is_nil() {
        return Ok(false.into());
    }
    Ok(contains(list.list()?, wanted).into())
}

/// Keeps the first of equal items. Items are compared by their JSON, so that the work stays linear.
fn unique(items: &[Val]) -> Val {
    let mut seen = HashSet::new();
    let mut kept = Vec::new();
    for item in items {
        let json = item.to_json().map(|json| json.to_string());
        let is_new = seen.insert(json);
        if is_new {
            kept.push(item.clone());
        }
    }
    kept.into()
}

/// `without LIST ITEM...`
fn without(library: &mut Library<'_>, args: &[Val]) -> Outcome {
    let items = args[0].list()?;
    let unwanted = &args[1..];

    // Every item is compared with every argument.
    let mut kept = Vec::new();
    for item in items {
        library.budget.spend(args.len())?;
        if !contains(unwanted, item) {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn compact(items: &[Val]) -> Val {
    items.iter().filter(|item| item.is_true()).cloned().collect()
}
