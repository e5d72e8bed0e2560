//! Runs that end early, because the cluster is out of reach or because of an interrupt.

use std::net::{SocketAddr, TcpListener};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Folder, assert_lacks, write_kubeconfig};

/// The run must exit 3 even inside `pcall`, and name the address but not the token.
#[track_caller]
fn assert_unreachable(address: SocketAddr) {
    let folder = Folder::new();
    let server = format!("http://{address}");
    let kubeconfig = write_kubeconfig(&folder, json!({"server": server}), json!({"token": "s3cret"}));

    let done = folder.start("pcall(scale, 'pod', 'p', 1)", &["--kubeconfig", &kubeconfig]).finish();
    let done = done.exits(3).says(&format!("cannot reach the cluster at {server}")).never_says("s3cret");

    assert_eq!(done.report["status"], "error");
    assert_lacks(&done.report.to_string(), "s3cret");
}

#[test]
fn a_closed_port_exits_3_and_names_its_address() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    drop(listener);

    assert_unreachable(address);
}

#[test]
fn a_server_that_never_answers_exits_3_and_names_its_address() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_unreachable(listener.local_addr().unwrap());
}

/// Interrupts `endless`. The run must exit 130 and report the load that came before.
#[track_caller]
fn assert_interruptible(endless: &str) {
    let folder = Folder::new();
    let mut running = folder.start(&format!("scale('configmap', 'first', 1) print 'go'\n{endless}"), &[]);

    let done = running.until_it_says("go\n").signal(Signal::INT).finish().exits(130);

    assert_eq!(done.report["status"], "interrupted");
    done.assert_figure_in("api.create.configmaps", "count", 1.0..);
}

#[test]
fn an_interrupt_ends_a_paced_call() {
    assert_interruptible("scale('configmap', 'c', { to = 9999, rate = 10 })");
}

#[test]
fn an_interrupt_ends_a_sleep() {
    assert_interruptible("sleep '1h'");
}

#[test]
fn an_interrupt_ends_a_loop_inside_pcall() {
    assert_interruptible("while true do pcall(function() while true do end end) end");
}

#[test]
fn an_interrupt_ends_a_loop_inside_an_error_handler() {
    assert_interruptible("while true do xpcall(error, function() while true do end end) end");
}

#[test]
fn an_interrupt_ends_a_loop_inside_a_coroutine() {
    assert_interruptible("while true do coroutine.resume(coroutine.create(function() while true do end end)) end");
}

#[test]
fn an_interrupt_ends_endless_tail_calls() {
    assert_interruptible("local function again() return again() end again()");
}

#[test]
fn an_interrupt_ends_a_loop_inside_a_finalizer() {
    assert_interruptible("setmetatable({}, { __gc = function() while true do end end }) collectgarbage() sleep '1h'");
}

#[test]
fn an_interrupt_ends_a_pattern_that_backtracks() {
    assert_interruptible("string.find(('a'):rep(999), ('a*'):rep(20) .. 'b')");
}
