//! Compare-and-swap, lists of the past, and the bounds of the history.

use super::*;
use crate::apiserver::json::json;

fn empty_collection() -> Collection {
    Collection::new(Revision::default(), Vec::new())
}

/// A collection in which the keys have the versions 1, 2 and so on.
fn collection_of(keys: &[&str]) -> Collection {
    let collection = empty_collection();
    for key in keys {
        put(&collection, key, "");
    }
    collection
}

fn put(collection: &Collection, key: &str, filler: &str) -> Arc<Object> {
    collection
        .swap(key, collection.get(key).as_ref(), &mut json!({"data": filler}), Swap::Put { fits_generation: None })
        .unwrap()
}

fn delete(collection: &Collection, key: &str) {
    collection.swap(key, collection.get(key).as_ref(), &mut json!({}), Swap::Delete).unwrap();
}

/// Each listed object as `key@version`.
fn listed(collection: &Collection, page: &Page<'_>) -> Vec<String> {
    let listing = collection.list(page, |_| true).unwrap();
    listing.objects.iter().map(|object| format!("{}@{}", object.key, object.version)).collect()
}

#[test]
fn a_stale_write_is_refused() {
    let collection = empty_collection();
    let first = put(&collection, "/a", "");
    put(&collection, "/a", "");
    assert!(collection.swap("/a", Some(&first), &mut json!({}), Swap::Put { fits_generation: None }).is_none());
}

#[test]
fn a_second_create_is_refused() {
    assert!(collection_of(&["/a"]).swap("/a", None, &mut json!({}), Swap::Put { fits_generation: None }).is_none());
}

#[test]
fn a_list_can_show_the_past() {
    let collection = collection_of(&["n/a", "n/b", "n/c", "o/a"]);
    delete(&collection, "n/b");
    for key in ["n/c", "n/c", "n/d"] {
        put(&collection, key, "new");
    }

    let page = Page { prefix: "n/", after: "n/a", version: Some(4), limit: 9 };
    assert_eq!(listed(&collection, &page), ["n/b@2", "n/c@3"]);
}

#[test]
fn a_page_of_the_past_has_the_first_keys_whether_they_changed_or_not() {
    let collection = collection_of(&["/a", "/b", "/c"]);
    delete(&collection, "/a");

    let page = Page { prefix: "", after: "", version: Some(3), limit: 2 };
    assert_eq!(listed(&collection, &page), ["/a@1", "/b@2"]);
}

#[test]
fn a_full_batch_of_events_reaches_only_its_last_version() {
    let Changes { events, reached } = collection_of(&["/a", "/b", "/c"]).events_after(0, 2).unwrap();
    assert_eq!(events.len(), 2);
    assert_eq!(reached, 2);
}

#[test]
fn a_quiet_collection_reaches_the_version_of_a_busy_one() {
    let busy = collection_of(&["/a", "/b"]);
    let quiet = Collection::new(busy.revision.clone(), Vec::new());

    let Changes { events, reached } = quiet.events_after(0, 9).unwrap();
    assert!(events.is_empty());
    assert_eq!(reached, 2);
}

#[test]
fn a_closed_collection_expires_after_its_last_event() {
    let collection = collection_of(&["/a"]);
    collection.close();

    assert!(collection.events_after(0, 9).is_ok());
    assert!(collection.events_after(1, 9).is_err());
}

#[test]
fn a_label_and_a_field_with_one_name_stay_apart() {
    let collection = Collection::new(Revision::default(), vec!["type".into()]);
    let mut value = json!({"metadata": {"labels": {"type": "label"}}, "type": "field"});
    let object = collection.swap("/a", None, &mut value, Swap::Put { fits_generation: None }).unwrap();

    assert_eq!(object.label("type"), Some("label"));
    assert_eq!(object.field("type"), "field");
}

#[tokio::test(start_paused = true)]
async fn history_is_bounded_in_age() {
    let collection = collection_of(&["/a"]);
    delete(&collection, "/a");
    collection.forget_old_events();
    let Changes { events, .. } = collection.events_after(0, 9).unwrap();
    assert_eq!(events.len(), 2);

    tokio::time::advance(HISTORY_AGE * 2).await;
    collection.forget_old_events();
    assert!(collection.events_after(1, 9).is_err());
    assert!(collection.events_after(2, 9).is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_deleted_object_is_freed_with_its_history() {
    let collection = empty_collection();
    let object = Arc::downgrade(&put(&collection, "/a", ""));
    delete(&collection, "/a");

    tokio::time::advance(HISTORY_AGE * 2).await;
    collection.forget_old_events();
    assert!(object.upgrade().is_none());
}

#[test]
fn history_is_bounded_in_size() {
    let collection = empty_collection();
    let megabyte = "x".repeat(1 << 20);

    // An update counts with both its states, which makes 2 MiB.
    for _ in 0..=HISTORY_BYTES >> 21 {
        put(&collection, "/a", &megabyte);
    }

    assert!(collection.events_after(0, 1).is_err());
    assert!(collection.contents.lock().history_bytes <= HISTORY_BYTES);
}

/// The keys of the events that a subscriber is given after `version`, which moves on.
fn read_as(subscription: &Subscription, collection: &Collection, version: &mut u64) -> Vec<String> {
    let changes = collection.events_for(Some(subscription), *version, 10).unwrap();
    *version = changes.reached;
    changes.events.iter().map(|event| event.object.key.to_string()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_skips_the_events_before_its_first_even_if_they_are_forgotten() {
    let collection = collection_of(&["/a"]);
    let subscription = collection.subscribe("metadata.name", "b");
    let mut version = 0;
    assert_eq!(read_as(&subscription, &collection, &mut version), ["/a"]);

    put(&collection, "/a", "");
    tokio::time::advance(2 * HISTORY_AGE).await;
    collection.forget_old_events();
    for key in ["/c", "/b", "/d", "/b"] {
        put(&collection, key, "");
    }
    assert_eq!(read_as(&subscription, &collection, &mut version), ["/b", "/d", "/b"]);

    put(&collection, "/c", "");
    assert_eq!(read_as(&subscription, &collection, &mut version), [""; 0]);
    assert_eq!(version, collection.version());
}

#[test]
fn a_subscriber_hears_of_an_object_that_leaves_its_selection() {
    let collection = Collection::new(Revision::default(), vec!["data".into()]);
    put(&collection, "/a", "wanted");
    let subscription = collection.subscribe("data", "wanted");
    let mut version = collection.version();
    read_as(&subscription, &collection, &mut version);

    put(&collection, "/a", "other");
    assert_eq!(read_as(&subscription, &collection, &mut version), ["/a"]);
}

#[test]
fn the_objects_of_a_large_collection_read_the_same_once_they_are_packed() {
    let collection = empty_collection();
    let filler = "x".repeat(200);
    let count = MOST_UNPACKED_OBJECTS + 2 * EVENTS_BEFORE_PACKING;
    let written: Vec<_> = (0..count).map(|serial| put(&collection, &format!("/{serial:06}"), &filler)).collect();

    let listed = collection.select("", |_| true).objects;
    let packed = listed.iter().zip(&written).filter(|(now, then)| !Arc::ptr_eq(now, then)).count();
    assert!(packed > EVENTS_BEFORE_PACKING / 2, "{packed}");
    assert!(listed.iter().zip(&written).all(|(now, then)| now.json.bytes() == then.json.bytes()));
}
