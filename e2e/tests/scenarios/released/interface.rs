//! The release's commands, flags and Helm values are all still there. These tests need no server.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use kfs_e2e::harness::Output;
use kfs_e2e::{environment, tools};
use regex::Regex;
use serde_json::Value;

use super::fixture;

type Words = BTreeMap<String, BTreeSet<String>>;

#[test]
fn every_command_and_flag_is_still_there() {
    let (released, now): (Words, _) = (serde_json::from_value(fixture::read("help.json")).unwrap(), help());
    for (command, words) in &released {
        let offered = now.get(command).unwrap_or_else(|| panic!("`kfs {command}` is gone"));
        let gone: Vec<_> = words.difference(offered).collect();
        assert!(gone.is_empty(), "`kfs {command}` has lost {gone:?}");
    }
}

#[test]
fn every_helm_value_is_still_accepted() {
    let template = |more: &[&str]| {
        let mut helm = Command::new(tools::find("helm").unwrap());
        helm.args(["template", "kfs"]).arg(tools::repository().join("charts/kfs"));
        helm.args([
            "--namespace",
            "kfs-system",
            "--api-versions",
            "monitoring.coreos.com/v1",
            "--kube-version",
            "1.34",
        ]);
        helm.arg("--values").arg(fixture::path("values.yaml")).args(more);
        output(helm)
    };
    let accepted = template(&[]);
    assert_eq!(accepted.code, 0, "{}", accepted.stderr);
    assert!(template(&["--set", "misspelt=1"]).stderr.contains("misspelt"), "an unknown value is refused");
}

/// For each command: its flags, their variables and the values that they take.
pub fn help() -> Words {
    let help_of = |command: &[&str]| {
        let mut kfs = Command::new(tools::kfs().unwrap());
        kfs.args(command).arg("--help");
        output(kfs).stdout
    };
    let patterns = [
        r"(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)",
        r"\[env:\s+(\w+)=",
        r"(?m)^ +- ([\w-]+)(?::|$)",
        r"\[possible\s+values:\s+([^\]]+)\]",
    ]
    .map(|pattern| Regex::new(pattern).unwrap());
    let words_in = |help: &str| {
        let found = patterns.iter().flat_map(|pattern| pattern.captures_iter(help)).collect::<Vec<_>>();
        let groups = found.iter().flat_map(|groups| groups.iter().skip(1).flatten());
        groups.flat_map(|group| group.as_str().split(',')).map(|word| word.trim().to_owned()).collect()
    };
    let top = help_of(&[]);
    let listed = top.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands = commands.filter(|command| !["", "help"].contains(command));
    let mut all: Words = commands.map(|command| (command.into(), words_in(&help_of(&[command])))).collect();
    all.insert(String::new(), words_in(&top));
    all
}

/// `values.yaml` is not generated, so a capture checks it against the chart.
pub fn assert_fixture_sets_every_value() {
    fn check(schema: &Value, values: &Value) {
        for (name, schema) in schema["properties"].as_object().into_iter().flatten() {
            check(schema, values.get(name).unwrap_or_else(|| panic!("the fixture's values.yaml lacks {name}")));
        }
    }
    let read = |path| serde_saphyr::from_str::<Value>(&std::fs::read_to_string(path).unwrap()).unwrap();
    check(&read(tools::repository().join("charts/kfs/values.schema.json")), &read(fixture::path("values.yaml")));
}

fn output(mut command: Command) -> Output {
    environment::isolate(&mut command);
    command.output().unwrap().into()
}
