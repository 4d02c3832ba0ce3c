//! Turns a role's policies into requests, to see whether its boundary lets them all through.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use kfs_e2e::harness::text;
use kfs_e2e::permissions::{Access, Identity};
use kfs_e2e::tools;
use serde_json::Value;

/// What the role's policies allow and its boundary does not.
pub fn cut_off_by_boundary(role: &Identity) -> Vec<Access> {
    assert!(role.boundary.is_some());
    let statements = role.policies.iter().flat_map(|policy| each(&policy["Statement"]));
    let probes: Vec<Access> = statements.flat_map(probes).collect::<BTreeSet<_>>().into_iter().collect();

    // A statement pairs each of its actions with each of its resources, and not every pair exists.
    let unbounded = Identity { boundary: None, ..role.clone() };
    let verdicts = probes.iter().zip(unbounded.verdicts(&probes).unwrap());
    let granted: Vec<Access> =
        verdicts.filter(|(_, verdict)| matches!(verdict, Ok(true))).map(|(probe, _)| probe.clone()).collect();
    let actions =
        |accesses: &[Access]| -> BTreeSet<String> { accesses.iter().map(|access| access.action.clone()).collect() };
    assert!(!granted.is_empty());
    let mut unjudged = &actions(&probes) - &actions(&granted);
    // Newer than the evaluator's list of actions.
    unjudged.remove("signin:CreateBearerToken");
    assert!(unjudged.is_empty(), "{unjudged:?}");
    role.denied(&granted).unwrap()
}

/// Requests that meet the statement's conditions.
fn probes(statement: &Value) -> Vec<Access> {
    let operators = statement["Condition"].as_object().into_iter().flatten();
    let conditions: Vec<_> = operators.flat_map(|(_, keys)| keys.as_object().unwrap()).collect();
    let probe = |action: &Value, resource: &Value| {
        let resource = text(resource);
        let resource = if resource == "*" { resource.into() } else { concrete(resource) };
        conditions.iter().fold(Access::new(text(action), &resource), |access, (key, values)| match key.as_str() {
            "aws:TagKeys" => access.with_all(key, each(values).iter().map(text)),
            _ => access.with(key, text(&each(values)[0])),
        })
    };
    let on_each = |action| each(&statement["Resource"]).iter().map(move |resource| probe(action, resource));
    each(&statement["Action"]).iter().flat_map(on_each).collect()
}

fn concrete(pattern: &str) -> String {
    match pattern.strip_suffix(":*") {
        Some(group) if group.contains(":log-group:") => format!("{group}:log-stream:any"),
        _ => pattern.replace('*', "any"),
    }
}

fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The documents of AWS's own policies, from moto's copy. Those that the sandbox serves are placeholders.
pub fn aws_managed_policies(arns: &Value) -> Vec<Value> {
    let server = tools::find("moto_server").unwrap().canonicalize().unwrap();
    let locate = "import importlib.util; print(importlib.util.find_spec('moto').origin, end='')";
    let found = Command::new(server.with_file_name("python3")).args(["-c", locate]).output().unwrap();
    let moto = PathBuf::from(String::from_utf8(found.stdout).unwrap());
    let catalogue = fs::read_to_string(moto.with_file_name("iam/aws_managed_policies.py")).unwrap();
    let document = |arn: &Value| {
        let name = text(arn).rsplit('/').next().unwrap();
        let (_, entry) = catalogue.split_once(&format!("\n \"{name}\":")).expect(name);
        let mut values = serde_json::Deserializer::from_str(entry).into_iter::<Value>();
        values.next().unwrap().unwrap()["Document"].take()
    };
    each(arns).iter().map(document).collect()
}
