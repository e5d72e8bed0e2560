//! Control characters in what users write, on their way to stdout, stderr and the report's files.

use serde_json::Value;

use crate::support::Folder;

const HOSTILE: &str = "a\x1b[2J\r\x07\u{9b}\u{202e}\nforged";

#[track_caller]
fn assert_harmless(place: &str, text: &str) {
    let raw = text.chars().find(|character| HOSTILE.contains(*character) && !matches!(character, '\n' | ' '..='~'));
    assert_eq!(raw, None, "in {place}:\n{text}");
    assert!(!text.contains("\nforged"), "a line is forged in {place}:\n{text}");
}

#[test]
fn no_output_of_a_run_has_a_raw_control_character() {
    let script = r#"
        local text = args { text = "" }.text
        print((text:gsub("\n", "")))
        phase(text, function() scale("configmap", "a", 1) end)
        scale("configmap", "b", 1)
        expect(text, "count == 1")
        pcall(error, text)
        error(text)
    "#;
    let folder = Folder::new();
    let done = folder.start(script, &["-v", "--set", &format!("text={HOSTILE}")]).finish().exits(2);

    assert_harmless("stdout", &done.stdout);
    assert_harmless("stderr", &done.stderr);
    for file in ["out/report.json", "out/report.md", "out/report.html", "out/junit.xml"] {
        assert_harmless(file, &folder.read(file));
    }
    assert_eq!(done.report["scenario"]["args"]["text"], HOSTILE);
}

#[test]
fn a_wrong_flag_is_quoted_without_control_characters() {
    let done = Folder::new().kwok_sim(&["run", "ramp", "--seed", HOSTILE]).exits(2).says("--seed");
    assert_harmless("stderr", &done.stderr);
}

#[test]
fn rendered_json_keeps_its_value() {
    let param = format!(".data.a = {}", Value::from(HOSTILE));
    let done = Folder::new().kwok_sim(&["render", "configmap", "-o", "json", "--param", &param]).exits(0);

    assert_harmless("stdout", &done.stdout);
    assert_eq!(serde_json::from_str::<Value>(&done.stdout).unwrap()[0]["data"]["a"], HOSTILE);
}
