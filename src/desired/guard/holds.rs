//! The admission policy that keeps a hold from being edited away. Budgets are one atomic list, so any other tool that
//! applies them would drop it.
//!
//! It has a name of its own so that the first release, which knows no hold on consolidation, leaves it in force.

use serde_json::json;

use super::policy::{annotation, manifests_of, of_the_stack, rule, writer};
use crate::api::marks::{ALLOW_UNHOLD, HOLDS_MANAGER, ROLLOUT};
use crate::desired::Manifest;
use crate::model::kinds::NODE_POOL;
use crate::model::pool::{DRIFTED, UNDERUTILIZED};

const WAY: &str = "Set budgets in spec.nodePools of the stack, and approve a rollout to let nodes go";

pub fn manifests() -> [Manifest; 2] {
    let stops = |object: &str, reason: &str| {
        let block = format!("{object}.spec.disruption");
        format!(
            "(has({block}) && has({block}.budgets) && {block}.budgets.exists(b, has(b.nodes) && b.nodes in ['0', '0%'] \
             && !has(b.schedule) && (!has(b.reasons) || '{reason}' in b.reasons)))"
        )
    };
    let is_recorded =
        |object: &str, reason: &str| format!(r#"{}.matches('"holds":[^]]*"{reason}"')"#, annotation(object, ROLLOUT));
    let is_timed = |object: &str| {
        let block = format!("{object}.spec.disruption");
        format!(
            "(has({block}) && has({block}.budgets) && \
             {block}.budgets.exists(b, has(b.duration) && b.duration.matches('^0[0-9]{{6,7}}m$')))"
        )
    };
    let refusal = |what: &str, passes: String| {
        let why = format!("this would take off the {what}. {WAY}");
        json!({
            "expression": format!("variables.allowed || {passes}"),
            "reason": "Forbidden",
            "messageExpression": format!(
                "'{why}. To write it anyway, which a running operator undoes, first run: kubectl annotate nodepool ' + oldObject.metadata.name + ' {ALLOW_UNHOLD}=true'"
            ),
            "message": format!("{why}. To write it anyway, first annotate the pool with {ALLOW_UNHOLD}=true"),
        })
    };
    let validation = |reason: &str, may_lift: String| {
        let (was, is) = (stops("oldObject", reason), stops("object", reason));
        let passes = format!("!{was} || {is} || ({may_lift} && !{})", is_recorded("object", reason));
        refusal(&format!("budget of zero for {reason}, the hold that keeps these nodes"), passes)
    };
    let stays_timed = format!(
        "variables.byKfs || !{} || {} || {}",
        is_timed("oldObject"),
        is_timed("object"),
        stops("object", DRIFTED)
    );
    let allowed = ["oldObject", "object"].map(|object| format!("{} == 'true'", annotation(object, ALLOW_UNHOLD)));
    let allowed = json!({"name": "allowed", "expression": allowed.join(" || ")});
    let was_held = is_recorded("oldObject", UNDERUTILIZED);
    let policy = json!({
        "failurePolicy": "Fail",
        "matchConstraints": of_the_stack(&[rule(NODE_POOL, &["UPDATE"])]),
        "variables": Vec::from_iter(writer().into_iter().chain([allowed])),
        "validations": [
            validation(DRIFTED, "variables.byKfs".into()),
            validation(UNDERUTILIZED, format!("(variables.manager == '{HOLDS_MANAGER}' || (variables.byKfs && !{was_held}))")),
            refusal("scheduled budget of zero that holds the pool again if its rollout is left alone", stays_timed),
        ],
    });
    manifests_of("kfs-guard-holds", policy, "Deny")
}
