//! A write that fails on its way is retried and counted once.

use super::up_and_down;
use crate::support::Fault;

/// Hits two creates, and the first write to one pod that exists, with `fault`.
#[track_caller]
fn assert_retried(fault: Fault) {
    let done = up_and_down(move |line, before| {
        let (method, rest) = line.split_once(" /api/v1/namespaces/default/pods")?;
        let is_hit = match method {
            "POST" => before == 30 || before == 60,
            _ => rest.starts_with("/p-000077") && before == 0,
        };
        is_hit.then_some(fault)
    });

    done.says("were retries").assert_figure_in("service.create.pods", "errors", 1.0..);
}

#[test]
#[ignore = "needs kubectl"]
fn a_429_is_retried() {
    assert_retried(Fault::Refuse(429, "Too many requests, please try again later."));
}

#[test]
#[ignore = "needs kubectl"]
fn a_500_is_retried() {
    assert_retried(Fault::Refuse(500, "etcdserver: leader changed"));
}

#[test]
#[ignore = "needs kubectl"]
fn a_502_page_is_retried() {
    assert_retried(Fault::Refuse(502, "<html>Bad Gateway</html>"));
}

#[test]
#[ignore = "needs kubectl"]
fn an_empty_503_is_retried() {
    assert_retried(Fault::Refuse(503, ""));
}

#[test]
#[ignore = "needs kubectl"]
fn a_reset_stream_is_retried() {
    assert_retried(Fault::ResetStream);
}

#[test]
#[ignore = "needs kubectl"]
fn a_reset_connection_is_retried() {
    assert_retried(Fault::ResetConnection);
}

#[test]
#[ignore = "needs kubectl"]
fn a_lost_answer_is_retried() {
    assert_retried(Fault::LoseAnswer);
}

#[test]
#[ignore = "needs kubectl"]
fn a_request_without_an_answer_is_retried() {
    assert_retried(Fault::NeverAnswer);
}

#[test]
#[ignore = "needs kubectl"]
fn a_frozen_connection_is_retried() {
    assert_retried(Fault::FreezeConnection);
}

#[test]
#[ignore = "needs kubectl"]
fn the_kubelets_retries_are_counted() {
    let done = up_and_down(|line, before| {
        let is_hit = line.ends_with("p-000007/status") && before < 2;
        is_hit.then_some(Fault::Refuse(429, ""))
    });

    let done = done.says("2 of them were outside the load");
    assert_eq!(done.report["health"]["retries"], 2);
}
