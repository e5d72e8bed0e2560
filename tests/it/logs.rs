//! The log that `-v`, `-vv` and `RUST_LOG` ask for, and the logs of the programs that a run starts.

use std::{fs, io::Read, os::unix::fs::PermissionsExt, path::Path, process::Stdio};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::support::{Finished, Folder, Served, eventually, read_json};

const SMALL: &str = "scale('configmap', 'c', 2)";
/// Prints all that a program can learn from the cluster's private folder, which is in the test's own, and fails.
const LEAKY_PROGRAM: &str = "#!/bin/sh\ncat kwok-sim-*/kubeconfig kwok-sim-*/tls.key | tee copy\nexit 1\n";

fn run_with_rust_log(folder: &Folder, rust_log: &str, script: &str, flags: &[&str]) -> Finished {
    let mut command = folder.run_command(script, flags);
    command.env("RUST_LOG", rust_log);
    folder.spawn(command).finish()
}

/// The lines of stderr that belong to the log, which start with their time.
fn log_lines(done: &Finished) -> Vec<&str> {
    let is_stamped = |line: &&str| line.split(' ').next().unwrap().parse::<jiff::Timestamp>().is_ok();
    done.stderr.lines().filter(is_stamped).collect()
}

fn has_level(done: &Finished, level: &str) -> bool {
    log_lines(done).iter().any(|line| line.split_whitespace().nth(1) == Some(level))
}

/// The token of a kubeconfig that kwok-sim wrote, and the lines of a private key, as far as `text` has them.
fn credentials_in(text: &str) -> Vec<String> {
    let token = text.split("\"token\": \"").nth(1).expect("a token").split('"').next().unwrap();
    let key = text.split("PRIVATE KEY-----\n").nth(1).unwrap_or_default();
    let key_lines = key.lines().take_while(|line| !line.starts_with("-----"));
    key_lines.chain([token]).map(str::to_owned).collect()
}

#[track_caller]
fn read_private(path: &Path) -> String {
    let mode = fs::metadata(path).unwrap_or_else(|error| panic!("{path:?}: {error}")).permissions().mode();
    assert_eq!(mode & 0o777, 0o600, "{path:?}");
    fs::read_to_string(path).unwrap()
}

#[test]
fn there_is_no_log_unless_it_is_asked_for() {
    let done = run_with_rust_log(&Folder::new(), "", SMALL, &[]).exits(0);
    assert_eq!(log_lines(&done), [""; 0]);
}

#[test]
fn one_v_logs_the_steps_in_order_and_no_requests() {
    let done = run_with_rust_log(&Folder::new(), "", SMALL, &["-v", "--exec", "sleep 999"]).exits(0);

    let steps = [
        "the cluster is ready",
        "connected",
        "started a program",
        "cleaning up",
        "a program has ended",
        "wrote the report",
    ];
    let mut lines = log_lines(&done).into_iter();
    for step in steps {
        assert!(lines.any(|line| line.contains(step)), "{step:?} is missing or out of order:\n{}", done.stderr);
    }
    assert!(!has_level(&done, "TRACE"), "{}", done.stderr);
}

#[test]
fn two_vs_log_each_request_as_the_client_and_the_server_see_it() {
    let done = run_with_rust_log(&Folder::new(), "", SMALL, &["-vv"]).exits(0);

    let is_create = |line: &&str| line.contains("POST") && line.contains("/default/configmaps");
    let creates: Vec<&str> = log_lines(&done).into_iter().filter(is_create).collect();
    for target in [" kwok_sim::api::", " kwok_sim::apiserver::"] {
        assert_eq!(creates.iter().filter(|line| line.contains(target)).count(), 2, "{target}\n{}", done.stderr);
    }
}

#[test]
fn every_subcommand_takes_v_before_or_after_its_name() {
    let folder = Folder::new();
    for command in ["run", "scale", "render", "serve", "scenarios", "clean", "report", "compare", "ab", "completions"] {
        folder.kwok_sim(&[command, "--help"]).exits(0).prints("-v, --verbose");
    }

    for line in [["-v", "render", "pod"], ["render", "pod", "-v"]] {
        let done = folder.kwok_sim(&line).exits(0);
        assert!(has_level(&done, "INFO"), "{line:?}");
        assert_eq!(done.stdout, folder.kwok_sim(&["render", "pod"]).stdout, "{line:?}");
    }
}

#[test]
fn capital_v_is_the_version() {
    Folder::new().kwok_sim(&["-V"]).exits(0).prints(env!("CARGO_PKG_VERSION"));
}

#[test]
fn ab_refuses_v_for_one_side() {
    let line = ["ab", "ramp", "--base", "-v", "--new", ""];
    Folder::new().kwok_sim(&line).exits(2).says("--base: -v cannot apply to one side");
}

#[test]
fn rust_log_can_choose_one_module() {
    let done = run_with_rust_log(&Folder::new(), "kwok_sim::cluster=info", SMALL, &[]).exits(0);

    let lines = log_lines(&done);
    assert!(!lines.is_empty());
    assert!(lines.iter().all(|line| line.contains(" kwok_sim::cluster")), "{}", done.stderr);
}

#[test]
fn rust_log_cannot_show_another_crate_and_says_so() {
    let done = run_with_rust_log(&Folder::new(), "h2=trace,hyper_util,kube=trace", SMALL, &[]).exits(0);

    assert_eq!(log_lines(&done), [""; 0]);
    done.says(r#"warning: "h2=trace" in RUST_LOG is ignored"#).says(r#"warning: "hyper_util" in RUST_LOG is ignored"#);
}

#[test]
fn the_fullest_log_holds_no_credential_secret_or_argument() {
    let script = r#"
        local a = args { password = "" }
        define("vault", { template = [[{
            apiVersion: v1, kind: Secret,
            stringData: {fixed: content-of-secret, given: {{ params.password }} }
        }]], parameters = { password = "" } })
        scale("vault", "v", 2, { password = a.password })
        sleep "1s"
    "#;
    let exec = "cat kwok-sim-*/kubeconfig kwok-sim-*/tls.key > copy; sleep 999 # word-in-exec";
    let flags = ["--set", "password=value-of-set", "--exec", exec];

    for (rust_log, verbosity) in [("", &["-vv"][..]), ("trace", &[]), ("trace,kube=trace,h2=trace", &["-vv"])] {
        let folder = Folder::new();
        let done = run_with_rust_log(&folder, rust_log, script, &[&flags, verbosity].concat()).exits(0);
        assert_eq!(done.count("api.create.secrets"), 2);

        let mut hidden = credentials_in(&folder.read("copy"));
        assert!(hidden.len() > 1, "the copy has the key too");
        for text in ["content-of-secret", "value-of-set", "word-in-exec"] {
            hidden.extend([text.to_owned(), BASE64_STANDARD.encode(text)]);
        }
        for text in hidden {
            assert!(!done.stderr.contains(&text), "RUST_LOG={rust_log} shows {text}:\n{}", done.stderr);
        }
        assert!(has_level(&done, "TRACE"), "RUST_LOG={rust_log} shows no request");
        for line in log_lines(&done) {
            assert!(line.contains(" kwok_sim::"), "RUST_LOG={rust_log} shows another crate: {line}");
        }
    }
}

#[test]
fn a_name_cannot_forge_a_line_of_the_log_or_steer_the_terminal() {
    let folder = Folder::new();
    let file = folder.write("a\nFORGED\x1b[2J.lua", "print 'no load'");
    let done = folder.kwok_sim(&["run", &file, "--out", "out", "-vv"]).exits(0);

    assert!(log_lines(&done).iter().any(|line| line.contains("FORGED")), "{}", done.stderr);
    assert!(!done.stderr.contains("\nFORGED") && !done.stderr.contains('\x1b'), "{}", done.stderr);
}

#[test]
fn a_closed_stderr_does_not_fail_the_run() {
    let folder = Folder::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);

    let status = folder.run_command(SMALL, &["-vv"]).stdout(Stdio::null()).stderr(writer).status().unwrap();
    assert_eq!(status.code(), Some(0));
}

#[test]
fn a_stderr_that_nobody_reads_does_not_hold_up_the_run() {
    let folder = Folder::new();
    let script = "scale('configmap', 'c', 1500) print 'done' scale('configmap', 'c', 0)";
    let mut command = folder.run_command(script, &["-vv", "--qps", "0"]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();

    eventually("the report is written", || folder.path("out/report.html").exists());
    let mut stderr = String::new();
    child.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();

    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert_eq!(read_json(&folder.path("out/report.json"))["metrics"]["api.delete.configmaps"]["count"], 1500);
    assert!(stderr.len() > 1 << 18, "the log must be more than a pipe holds");
    assert!(stderr.contains("report: out/report.html"), "the end of stderr is lost");
}

#[test]
fn serve_logs_its_steps() {
    let mut served = Served::start(&["-v"]);
    served.running.until_it_says("wrote the kubeconfig");
}

#[test]
fn the_log_of_a_program_that_fails_to_start_is_kept_without_credentials() {
    let folder = Folder::new();
    let with = format!("scheduler={}", folder.write_program("leaky", LEAKY_PROGRAM));
    let done = folder.start(SMALL, &["--with", &with]).finish().exits(3).says("logs: out/kwok-sim-logs");

    let log = read_private(&folder.path("out/kwok-sim-logs/kube-scheduler.log"));
    assert!(log.contains("BEGIN PRIVATE KEY") && log.contains("current-context"), "{log}");
    for secret in credentials_in(&folder.read("copy")) {
        assert!(!log.contains(&secret), "{log}");
        assert!(!done.stderr.contains(&secret), "{}", done.stderr);
    }
}

#[test]
fn the_log_of_an_exec_command_is_kept_without_the_token_when_the_run_fails() {
    let folder = Folder::new();
    let flags = ["--exec", r#"tee copy < "$KUBECONFIG"; exit 7"#];
    folder.start("scale('configmap', 'c', 1) sleep '1h'", &flags).finish().exits(3);

    let copy = folder.read("copy");
    let token = &credentials_in(&copy)[0];
    let masked = copy.replace(token, &"*".repeat(token.len()));
    assert_eq!(folder.read("out/exec-1.log"), masked);
}

#[test]
fn each_run_of_ab_keeps_its_own_logs() {
    let folder = Folder::new();
    folder.write("test.lua", SMALL);
    let sides = ["--base", "--exec 'echo base; sleep 999'", "--new", "--exec 'echo new; sleep 999'"];
    let done = folder.kwok_sim(&[&["-v", "ab", "test.lua", "--out", "out", "--repeat", "1"], &sides[..]].concat());

    for side in ["base", "new"] {
        for run in [format!("warm-up/{side}"), format!("{side}/run-001")] {
            let log = folder.read(&format!("out/{run}/exec-1.log"));
            assert!(log.starts_with(side), "{run}: {log}\n{}", done.stderr);
        }
    }
}

/// Runs with a scheduler that only writes a line to its log and fails.
fn run_with_dying_scheduler(folder: &Folder) {
    let with = format!("scheduler={}", folder.write_program("dying", "#!/bin/sh\necho theirs\nexit 1\n"));
    folder.start(SMALL, &["--with", &with]).finish().exits(3).says("theirs");
}

#[test]
fn the_logs_of_an_earlier_run_are_removed() {
    let folder = Folder::new();
    run_with_dying_scheduler(&folder);
    assert!(folder.path("out/kwok-sim-logs/kube-scheduler.log").exists());

    folder.start(SMALL, &[]).finish().exits(0);
    assert!(!folder.path("out/kwok-sim-logs").exists());
}

#[test]
fn the_users_own_files_beside_the_report_stay() {
    let folder = Folder::new();
    let own = ["out/logs/kube-scheduler.log", "out/kube-scheduler.log", "out/kwok-sim-logs/notes.log"];
    let paths = own.map(|path| folder.write(path, "mine"));

    run_with_dying_scheduler(&folder);
    folder.start(SMALL, &[]).finish().exits(0);

    for path in paths {
        assert_eq!(fs::read_to_string(&path).unwrap(), "mine", "{path}");
    }
}

#[test]
fn a_link_in_place_of_a_log_is_not_written_through() {
    let folder = Folder::new();
    let precious = folder.write("out/kwok-sim-logs/precious", "mine");
    std::os::unix::fs::symlink(&precious, folder.path("out/kwok-sim-logs/kube-scheduler.log")).unwrap();
    run_with_dying_scheduler(&folder);

    assert_eq!(fs::read_to_string(precious).unwrap(), "mine");
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_logs_of_the_local_cluster_are_kept_without_credentials() {
    let folder = Folder::new();
    let flags = ["--cluster", "local", "--exec", "cat kwok-sim-*/kubeconfig kwok-sim-*/tls.key > copy; sleep 999"];
    folder.start("scale('configmap', 'c', 1) sleep '1s'", &flags).finish().exits(0);

    let secrets = credentials_in(&folder.read("copy"));
    for program in ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"] {
        let log = read_private(&folder.path(&format!("out/kwok-sim-logs/{program}.log")));
        assert!(!log.is_empty(), "{program}");
        assert!(secrets.iter().all(|secret| !log.contains(secret)), "{program}");
    }
}
