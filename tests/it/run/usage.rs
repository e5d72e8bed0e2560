//! The command line of `run`: its mistakes, its help and its defaults.

use crate::support::{Folder, words};

#[test]
fn wrong_usage_exits_2_before_any_load() {
    let folder = Folder::new();
    folder.write("file", "");
    let refused = |line: &str| folder.kwok_sim(&words(line)).exits(2).never_says("running ");

    refused("run missing.lua").says("cannot read missing.lua");
    refused("run rmap").says("did you mean \"ramp\"");
    refused("run ramp --set pod=5").says("did you mean \"pods\"");
    refused("run ramp --set pods=many").says("argument pods: \"many\" is not a number");
    refused("run ramp --qps=-1").says("qps must be a positive number");
    refused("run ramp --concurrency 0").says("concurrency must be between");
    refused("run ramp --wait-timeout soon").says("not a duration");
    refused("run ramp --out file/out").says("cannot write reports to file/out");
    refused("run ramp --kubeconfig nowhere").says("cannot read nowhere");
}

#[test]
fn help_lists_a_scenarios_arguments_and_runs_nothing() {
    let folder = Folder::new();

    folder.kwok_sim(&["run", "ramp", "--help"]).exits(0).prints("--set pods=2000").prints("--keep");
    assert!(!folder.path("reports").exists(), "help must write no report");
}

#[test]
fn without_out_each_run_gets_a_folder_under_reports() {
    let folder = Folder::new();
    folder.write("empty.lua", "");

    for _ in 0..2 {
        folder.kwok_sim(&["run", "empty.lua"]).exits(0).says("report: reports/empty-");
    }
    assert_eq!(folder.path("reports").read_dir().unwrap().count(), 2);
}

#[test]
fn completions_name_the_flags() {
    Folder::new().kwok_sim(&["completions", "bash"]).exits(0).prints("--scheduler-config");
}
