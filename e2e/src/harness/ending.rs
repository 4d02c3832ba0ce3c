//! The checks at a scenario's end, and what a failed one prints.

use super::must::Must;
use super::{Output, Scenario};
use crate::process::tail;

impl Drop for Scenario {
    fn drop(&mut self) {
        let is_due = self.checks_permissions && !std::thread::panicking();
        let mut verdict = if is_due { self.check_operator_permissions() } else { Ok(()) };
        // A panic in a task leaves a debug build running, and would end a release build.
        if !std::thread::panicking() && self.operators().iter().any(|operator| operator.log().contains("panicked")) {
            verdict = Err(anyhow::anyhow!("it has panicked"));
        }
        if std::thread::panicking() || verdict.is_err() {
            self.print_post_mortem();
            self.sandbox.folder.keep();
        }
        // A scenario may still hold a handle.
        for operator in self.operators() {
            operator.kill();
        }
        verdict.must("confirm that the operator behaved");
    }
}

impl Scenario {
    fn print_post_mortem(&self) {
        for (title, query) in [
            ("status of the stacks", r#"kfs --output=jsonpath-as-json={.items[*].status}"#),
            ("pods and nodes", "pods,nodes --all-namespaces --output=wide"),
        ] {
            let mut kubectl = self.program("kubectl", self.env());
            if let Ok(output) = kubectl.args(["get", "--request-timeout=20s"]).args(query.split(' ')).output() {
                let output = Output::from(output);
                eprintln!("--- {title}\n{}{}", output.stdout, output.stderr);
            }
        }
        for operator in self.operators() {
            eprintln!("--- end of the log of {}\n{}", operator.name(), tail(&operator.log(), 40));
        }
        eprintln!("--- logs are kept in {}", self.folder.root().display());
    }
}
