//! `data`: its formats, and where it may read.

use std::os::unix::fs::symlink;

use crate::support::{Folder, run};

#[test]
fn every_format_gives_the_same_rows() {
    let folder = Folder::new();
    folder.write("t.CSV", "\u{feff}Trace;;\r\nat; mode\r\n0,25;0644\r\n;\r\n3;500m\r\n");
    folder.write("t.tsv", "at\tmode\r0.25\t0644\r3\t500m");
    folder.write("t.json", r#"[{"at": 0.25, "mode": "0644"}, {"at": 3, "mode": "500m"}]"#);
    folder.write("t.jsonl", "{\"at\": 0.25, \"mode\": \"0644\"}\n\n{\"at\": 3, \"mode\": \"500m\"}\n");
    folder.write("t.yaml", "- { at: 0.25, mode: '0644' }\n- { at: 3, mode: 500m }\n");
    let script = r#"
        for _, format in ipairs { "CSV", "tsv", "json", "jsonl", "yaml" } do
          local rows = data("t." .. format)
          print(#rows, rows[1].at * 2, rows[1].mode, math.type(rows[2].at), rows[2].mode)
        end
    "#;

    let done = folder.start(script, &[]).finish().exits(0);
    assert_eq!(done.printed(), ["2\t0.5\t0644\tinteger\t500m"; 5].join("\n"));
}

#[test]
fn the_file_is_part_of_the_scenarios_hash() {
    let hash = |text: &str| {
        let folder = Folder::new();
        folder.write("t.csv", text);
        folder.start(r#"data "t.csv""#, &[]).finish().exits(0).report["scenario"]["sha256"].clone()
    };

    assert_eq!(hash("a,b\n1,2\n"), hash("a,b\r\n1,2\r\n"));
    assert_ne!(hash("a,b\n1,2\n"), hash("a,b\n1,3\n"));
}

#[test]
fn a_file_elsewhere_is_read_only_through_an_argument() {
    let elsewhere = Folder::new();
    elsewhere.write("t.csv", "a,b\n1,2\n");
    let path = elsewhere.path("t.csv").display().to_string();

    run(&format!("data {path:?}"), &[]).exits(2).says("outside the scenario's folder");
    run(r#"print(#data(args({ trace = "" }).trace))"#, &["--set", &format!("trace={path}")]).exits(0).prints("1");

    let folder = Folder::new();
    symlink(&path, folder.path("link.csv")).unwrap();
    folder.start(r#"data "link.csv""#, &[]).finish().exits(2).says("outside the scenario's folder");
}

#[test]
fn a_fault_is_named_with_its_file_and_line() {
    let folder = Folder::new();
    folder.write("t.csv", "a,b\n1,2\n1,2,3\n");
    folder.write("t.jsonl", "1\n{\n");
    std::fs::File::create(folder.path("huge.csv")).unwrap().set_len(65 << 20).unwrap();

    for (file, message) in
        [("t.csv", "t.csv: line 3"), ("t.jsonl", "line 3"), ("huge.csv", "64 MiB"), ("t.xlsx", ".csv")]
    {
        folder.start(&format!("data {file:?}"), &[]).finish().exits(2).says(message);
    }
}
