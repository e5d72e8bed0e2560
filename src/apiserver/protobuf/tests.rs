//! Bodies that are put together by hand. The Go tests compare whole objects of every kind with their JSON.

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use prost::encoding::{WireType, encode_key, encode_varint};

use super::*;
use crate::apiserver::json::json;

fn varint(number: u32, value: i64) -> Vec<u8> {
    let mut field = Vec::new();
    encode_key(number, WireType::Varint, &mut field);
    encode_varint(value.cast_unsigned(), &mut field);
    field
}

fn bytes(number: u32, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut field = Vec::new();
    encode_key(number, WireType::LengthDelimited, &mut field);
    encode_varint(value.as_ref().len() as u64, &mut field);
    field.extend(value.as_ref());
    field
}

fn nested(number: u32, fields: &[Vec<u8>]) -> Vec<u8> {
    bytes(number, fields.concat())
}

fn body(api_version: &str, kind: &str, fields: &[Vec<u8>]) -> Vec<u8> {
    let type_meta = nested(1, &[bytes(1, api_version), bytes(2, kind)]);
    [MAGIC.to_vec(), type_meta, nested(2, fields)].concat()
}

#[test]
fn maps_bytes_and_times_take_their_json_form() {
    let metadata = nested(1, &[bytes(1, "key"), nested(8, &[varint(1, 86_400)]), nested(9, &[])]);
    let entry = nested(2, &[bytes(1, "a"), bytes(2, [0xff, 0])]);

    let expected = json!({
        "apiVersion": "v1", "kind": "Secret", "data": {"a": "/wA="},
        "metadata": {"name": "key", "creationTimestamp": "1970-01-02T00:00:00Z"},
    });
    assert_eq!(decode(&body("v1", "Secret", &[metadata, entry])).unwrap(), expected);
}

#[test]
fn a_zero_stays_only_where_go_has_a_pointer() {
    let spec = nested(2, &[varint(1, 0), varint(5, 0), varint(7, 0)]);

    let deployment = decode(&body("apps/v1", "Deployment", &[spec])).unwrap();
    assert_eq!(deployment["spec"], json!({"replicas": 0}));
}

#[test]
fn an_inlined_struct_gives_its_fields_to_its_parent() {
    let volume = nested(1, &[bytes(1, "scratch"), nested(2, &[nested(2, &[])])]);

    let pod = decode(&body("v1", "Pod", &[nested(2, &[volume])])).unwrap();
    assert_eq!(pod["spec"]["volumes"], json!([{"name": "scratch", "emptyDir": {}}]));
}

#[test]
fn numbers_may_be_negative_and_packed() {
    let groups = [varint(4, -1), bytes(4, [2, 3])];

    let pod = decode(&body("v1", "Pod", &[nested(2, &[nested(14, &groups)])])).unwrap();
    assert_eq!(pod["spec"]["securityContext"]["supplementalGroups"], json!([-1, 2, 3]));
}

#[test]
fn a_field_of_a_newer_release_is_skipped() {
    let options = decode(&body("apps/v1", "DeleteOptions", &[bytes(999, "new"), varint(1, 0)])).unwrap();
    assert_eq!(options, json!({"apiVersion": "apps/v1", "kind": "DeleteOptions", "gracePeriodSeconds": 0}));
}

#[test]
fn a_malformed_body_is_a_bad_request() {
    let whole = body("v1", "Pod", &[nested(1, &[bytes(1, "name")])]);
    let cases = [
        b"{}".to_vec(),
        whole[..whole.len() - 1].to_vec(),
        body("v1", "Pod", &[varint(1, 5)]),
        body("example.com/v1", "Widget", &[]),
        body("v1", "Pod", &[nested(1, &[nested(8, &[varint(1, i64::MAX)])])]),
    ];
    for case in cases {
        assert_eq!(decode(&case).unwrap_err().code, 400, "{case:?}");
    }
}

#[test]
fn a_deep_body_is_a_bad_request() {
    let schema = (0..MAX_DEPTH).fold(Vec::new(), |inner, _| bytes(28, inner));
    let version = nested(7, &[nested(4, &[bytes(1, schema)])]);

    let refusal = decode(&body("apiextensions.k8s.io/v1", "CustomResourceDefinition", &[nested(2, &[version])]));
    assert!(refusal.unwrap_err().to_json()["message"].text().contains("nests deeper"));
}

#[test]
fn a_body_of_too_many_messages_is_too_large() {
    let containers = vec![nested(2, &[]); MAX_MESSAGES];
    assert_eq!(decode(&body("v1", "Pod", &[nested(2, &containers)])).unwrap_err().code, 413);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Small bytes are likely to be keys and lengths that lead somewhere.
    #[test]
    fn any_bytes_give_an_object_or_a_bad_request(spec in vec(0..40u8, 0..24)) {
        match decode(&body("v1", "Pod", &[bytes(2, spec)])) {
            Ok(pod) => prop_assert!(pod["spec"].is_object()),
            Err(refusal) => prop_assert_eq!(refusal.code, 400),
        }
    }
}
