//! What a run shows on a terminal.

use std::process::Command;

use crate::support::{Folder, assert_contains, assert_lacks};

const SCRIPT: &str = r#"
    phase("a-phase-with-quite-a-long-name", function() scale("configmap", "c", { to = 30, over = "1500ms" }) end)
    scale("configmap", "d", 1)
    scale("secret", "none", 0):wait "gone"
"#;

/// Runs a program on a terminal of 80 columns, and prints all that it writes there.
const ON_TERMINAL: &str = "
import fcntl, os, pty, struct, sys, termios
def read(terminal):
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack('4H', 24, 80, 0, 0))
    return os.read(terminal, 65536)
pty.spawn(sys.argv[1:], read)";

fn shown(no_color: &str) -> String {
    let folder = Folder::new();
    folder.write("s.lua", SCRIPT);

    let mut python = Command::new("python3");
    python.args(["-c", ON_TERMINAL, env!("CARGO_BIN_EXE_kwok-sim"), "run", "s.lua"]).current_dir(folder.path(""));
    python.env("TERM", "xterm").env("NO_COLOR", no_color).env_remove("CLICOLOR").env_remove("CLICOLOR_FORCE");
    String::from_utf8_lossy(&python.output().unwrap().stdout).replace('\r', "")
}

#[test]
#[ignore = "needs Python"]
fn a_terminal_gets_live_figures_a_table_that_fits_and_each_warning_once() {
    let text = shown("");
    assert_contains(&text, "/s, p99 ");
    assert_eq!(text.matches("had nothing to wait for").count(), 1, "{text}");
    assert_contains(&text, "\x1b[1;3");

    let table: Vec<&str> =
        text.lines().skip_while(|line| !line.starts_with("metric")).take_while(|line| !line.is_empty()).collect();
    assert!(table.len() >= 3 && table.iter().all(|line| line.chars().count() <= 80), "{text}");
    assert_contains(&table.concat(), "a-phase-with-quite-a-long-name/api.create.configmaps");
}

#[test]
#[ignore = "needs Python"]
fn no_color_is_honoured() {
    let text = shown("1");
    assert_contains(&text, "\ns passed after");
    assert_lacks(&text, "\x1b[1;3");
}
