//! Stresses a controller from `cargo test`, with the controller in the same process.
//!
//! `cargo test --example stress-from-a-test` runs it, and so does `cargo run`.

#[allow(dead_code, reason = "its main is for the program")]
#[path = "widget-controller.rs"]
mod controller;

use std::time::Duration;

use kwok_sim::{Cluster, Scenario, Simulation};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cluster = Cluster::embedded()?;
    let client = client_for(&cluster).await?;
    tokio::spawn(controller::run(client, Duration::from_millis(5)));

    let simulation = Simulation::new(Scenario::shipped("controller-knee")?)
        .arg("most", 20)
        .arg("step_seconds", 1)
        .arg("limit_ms", 5000);

    // A run has threads of its own, and `wait` blocks only this one, so the controller keeps working.
    let report = simulation.start(&cluster)?.wait()?;
    println!("{report}");

    assert!(report.passed(), "an expectation of the scenario failed");
    let fastest_ms = report.figure("widget.reconciled", "min");
    assert!(fastest_ms >= Some(5.0), "the controller takes 5 ms, but the fastest Widget took {fastest_ms:?}");
    Ok(())
}

async fn client_for(cluster: &Cluster) -> Result<kube::Client, Box<dyn std::error::Error>> {
    let kubeconfig = kube::config::Kubeconfig::read_from(cluster.kubeconfig_path())?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;

    // The cluster is on loopback, which a proxy from the environment could not reach.
    config.proxy_url = None;
    Ok(config.try_into()?)
}

#[test]
fn the_controller_keeps_up() {
    main().unwrap();
}
