//! The examples of the manual, run as they are written.

use std::fs;

use crate::support::{repository, run};

const REFERENCE: &str = "docs/lua.md";
/// In an example, this starts a comment that gives what its line prints.
const PRINTS: &str = "-->";

/// One block of Lua in a page.
struct Example {
    /// The nearest heading above the block, without its `#` signs.
    heading: String,
    script: String,
}

impl Example {
    /// Runs the script on the embedded cluster, and says what is wrong with its outcome.
    fn check(&self) -> Result<(), String> {
        let done = run(&self.script, &["--wait-timeout", "60s"]);
        if done.code != Some(0) {
            return Err(format!("it exits with {:?}:\n{}\n{}", done.code, done.stdout, done.stderr));
        }

        let promised = self.promised_lines();
        // `print` puts a tab between its values, where the page has a space.
        let stdout = done.stdout.replace('\t', " ");
        let printed: Vec<&str> = stdout.lines().take(promised.len()).collect();
        if printed != promised {
            return Err(format!("it prints {printed:?}, and the page says {promised:?}"));
        }
        Ok(())
    }

    fn promised_lines(&self) -> Vec<&str> {
        let comments = self.script.lines().filter_map(|line| line.split_once(PRINTS));
        comments.map(|(_, output)| output.trim()).collect()
    }
}

fn read(file: &str) -> String {
    fs::read_to_string(repository(file)).unwrap()
}

fn examples_in(page: &str) -> Vec<Example> {
    let text = read(page);
    let mut lines = text.lines();
    let mut heading = "";
    let mut examples = Vec::new();

    while let Some(line) = lines.next() {
        if line.starts_with('#') {
            heading = line.trim_start_matches('#').trim();
        } else if line == "```lua" {
            let block: Vec<&str> = lines.by_ref().take_while(|line| *line != "```").collect();
            examples.push(Example { heading: heading.to_owned(), script: block.join("\n") });
        }
    }
    examples
}

/// The names of the functions that a Lua file declares, such as `scale` and `Group:wait`.
fn functions_in(file: &str) -> Vec<String> {
    let source = read(file);
    let declarations = source.lines().filter_map(|line| line.strip_prefix("function "));
    declarations.map(|declaration| declaration.split('(').next().unwrap().to_owned()).collect()
}

/// Runs all examples before it fails, so that one failure names every broken heading.
fn assert_examples_run(page: &str) {
    let examples = examples_in(page);
    assert!(!examples.is_empty(), "{page} has no examples");

    let mut failures = Vec::new();
    for example in &examples {
        if let Err(fault) = example.check() {
            failures.push(format!("the example under {:?} in {page} is broken: {fault}", example.heading));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

fn assert_functions_have_examples(file: &str) {
    let mut functions = functions_in(file);
    assert!(!functions.is_empty(), "{file} declares no functions");

    let examples = examples_in(REFERENCE);
    functions.retain(|function| !examples.iter().any(|example| shows(example, function)));
    assert!(functions.is_empty(), "{REFERENCE} has no heading with an example that uses {functions:?}");
}

/// Whether the example stands under the function's heading and mentions the function.
fn shows(example: &Example, function: &str) -> bool {
    // A script calls `Group:wait` on a variable of any name.
    let call = function.trim_start_matches("NodeGroup").trim_start_matches("Group");
    example.heading == function && example.script.contains(call)
}

#[test]
fn every_example_of_the_reference_runs() {
    assert_examples_run(REFERENCE);
}

#[test]
fn the_example_of_needs_exits_2_once_its_argument_is_set() {
    let examples = examples_in(REFERENCE);
    let example = examples.iter().find(|example| example.heading == "needs").unwrap();

    run(&example.script, &["--set", "wait_for_rollout=true"]).exits(2).says("this scenario needs the real controllers");
}

#[test]
fn every_example_of_the_scenarios_page_runs() {
    assert_examples_run("docs/scenarios.md");
}

#[test]
fn the_example_of_the_reads_page_runs() {
    assert_examples_run("docs/reads.md");
}

#[test]
fn every_example_of_the_node_groups_page_runs() {
    assert_examples_run("docs/node-groups.md");
}

#[test]
fn every_example_of_the_stages_page_runs() {
    assert_examples_run("docs/stages.md");
}

#[test]
fn every_function_of_the_api_has_a_heading_with_an_example() {
    assert_functions_have_examples("lua/definitions/kwok-sim.lua");
}

#[test]
fn every_function_of_the_built_in_modules_has_a_heading_with_an_example() {
    assert_functions_have_examples("lua/kwok-sim/standard.lua");
    assert_functions_have_examples("lua/kwok-sim/search.lua");
    assert_functions_have_examples("lua/kwok-sim/placement.lua");
    assert_functions_have_examples("lua/kwok-sim/devices.lua");
    assert_functions_have_examples("lua/kwok-sim/volumes.lua");
}
