//! Draws an overview.

use jiff::Timestamp;

use crate::api::{AwsStatus, RolloutState};
use crate::cli::output::{BAD, BOLD, DIM, GOOD, WARN, counted, paint, plain};
use crate::desired::fargate_cost::{HOURS_A_MONTH, Price};
use crate::overview::{Bill, Operator, Overview, Pool, State};

struct Branch(String, Vec<Branch>);

fn leaf(text: impl Into<String>) -> Branch {
    Branch(text.into(), Vec::new())
}

pub fn render(overview: &Overview, now: Timestamp) -> String {
    let mut title =
        format!("{} (cluster {}): {}", paint(BOLD, &overview.stack), plain(&overview.cluster), state(overview.state));
    title.extend(overview.karpenter_version.iter().map(|version| format!(", Karpenter {}", plain(version))));
    title.extend(overview.suspended.then(|| format!(", {}", paint(WARN, "suspended"))));
    title.extend(overview.deleting.then(|| format!(", {}", paint(WARN, "being deleted"))));

    let as_of = if overview.unchecked.is_some() { " (as the operator last reported)" } else { "" };
    let stages = overview.stages.iter().map(|stage| {
        let messages = stage.messages.iter().map(|message| leaf(plain(message)));
        Branch(format!("{:<13} {}", stage.name, state(stage.state)), messages.collect())
    });
    let mut branches = vec![leaf(operator(&overview.operator))];
    branches.extend(
        overview.unchecked.iter().map(|why| leaf(format!("{} {}", paint(WARN, "Not checked now:"), plain(why)))),
    );
    branches.extend([
        Branch(format!("Stages{as_of}"), stages.collect()),
        Branch(format!("AWS{as_of}"), aws(&overview.aws)),
        Branch("Pools".into(), overview.node_pools.iter().map(|one| pool(one, now)).collect()),
        fargate(&overview.fargate),
    ]);
    let orphans = overview.orphaned_instances.iter().map(|orphans| {
        let why = plain(orphans.message.as_deref().unwrap_or_default());
        format!("Orphaned instances: {why}. It waits for `kfs approve {}`", plain(&orphans.id))
    });
    let all =
        overview.approve_all.iter().map(|id| format!("To approve all that waits, once: `kfs approve {}`", plain(id)));
    branches.extend(orphans.chain(all).map(|line| leaf(paint(WARN, line))));
    let others = overview.other_stacks.iter();
    branches.extend(others.map(|other| leaf(paint(WARN, format!("Stack {other} stalls until this one has gone")))));

    let mut text = title + "\n";
    draw(&branches, "", &mut text);
    text
}

fn draw(branches: &[Branch], indent: &str, text: &mut String) {
    for (index, Branch(label, children)) in branches.iter().enumerate() {
        let (fork, trunk) = if index + 1 == branches.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        *text += &format!("{indent}{fork}{label}\n");
        draw(children, &format!("{indent}{trunk}"), text);
    }
}

fn state(state: State) -> String {
    match state {
        State::Ready => paint(GOOD, "Ready"),
        State::Unknown => paint(DIM, "Unknown"),
        State::NotReady => paint(WARN, "Not ready"),
        State::Stalled => paint(BAD, "Stalled"),
    }
}

fn operator(operator: &Operator) -> String {
    let running = match operator.running {
        Some(true) => paint(GOOD, "running"),
        Some(false) => paint(BAD, "not running, so no edit or approval takes effect and nothing is repaired"),
        None => paint(DIM, "no Lease shows whether one runs"),
    };
    format!("Operator: {running}{}", if operator.has_seen_spec { "" } else { "; it has not seen the latest edit" })
}

fn aws(aws: &AwsStatus) -> Vec<Branch> {
    let single = [
        ("controller role", &aws.controller_role_arn),
        ("node role", &aws.node_role_arn),
        ("pod execution role", &aws.pod_execution_role_arn),
        ("queue", &aws.queue_name),
    ];
    let single = single.into_iter().filter_map(|(what, name)| Some((what, name.as_ref()?)));
    let workloads = aws.workload_role_arns.values().map(|arn| ("workload role", arn));
    let profiles = aws.fargate_profiles.iter().map(|name| ("Fargate profile", name));
    single.chain(workloads).chain(profiles).map(|(what, name)| leaf(format!("{what:<19} {}", plain(name)))).collect()
}

fn pool(pool: &Pool, now: Timestamp) -> Branch {
    let mut facts = vec![counted(pool.nodes, "node")];
    facts.extend((pool.drifted > 0).then(|| format!("{} drifted", pool.drifted)));
    facts.push(format!("class {}", plain(&pool.node_class)));
    facts.push(
        match (pool.managed, pool.held) {
            (false, _) => "not managed by the stack",
            (true, true) => "drift is held",
            (true, false) => "drift is not held",
        }
        .into(),
    );
    facts.extend(pool.consolidation_held.then(|| "consolidation is held".into()));
    let mut children = Vec::new();
    if let Some(rollout) = &pool.rollout {
        let progress = match rollout.state {
            RolloutState::Pending if pool.approved => paint(WARN, "approved, and not started yet"),
            RolloutState::Pending => paint(WARN, format!("waits for `kfs approve {}`", rollout.id)),
            RolloutState::Rolling => paint(GOOD, "rolling"),
            RolloutState::Soaking => paint(GOOD, "soaking"),
            RolloutState::Queued => paint(WARN, "queued"),
            RolloutState::Paused => paint(WARN, "paused"),
            RolloutState::Blocked => paint(BAD, "blocked"),
            RolloutState::Failed => paint(BAD, "failed"),
        };
        let (id, nodes, causes) =
            (plain(&rollout.id), counted(rollout.nodes, "node"), plain(rollout.causes.join(", ")));
        let causes = if causes.is_empty() { causes } else { format!(" ({causes})") };
        let why = rollout.message.iter().map(|message| leaf(plain(message)));
        children.push(Branch(format!("rollout {id}, {nodes}{causes}: {progress}"), why.collect()));
    }
    children.extend(pool.next_expiry.map(|expiry| {
        let when = match expiry.duration_since(now).as_mins() {
            ..=0 => "now".into(),
            minutes @ ..120 => format!("in {}", counted(minutes, "minute")),
            minutes @ ..2880 => format!("in {}", counted(minutes / 60, "hour")),
            minutes => format!("in {}", counted(minutes / 1440, "day")),
        };
        leaf(format!("next expiry {when} ({}), which needs no approval", expiry.strftime("%Y-%m-%d %H:%M UTC")))
    }));
    Branch(format!("{}: {}", paint(BOLD, &pool.name), facts.join(", ")), children)
}

fn fargate(bill: &Bill) -> Branch {
    let Price { vcpu_hour, gb_hour } = bill.price;
    let whose = if bill.price == Price::US_EAST_1 { "us-east-1 list price: " } else { "" };
    let price = format!("({whose}${vcpu_hour} a vCPU-hour, ${gb_hour} a GB-hour, {HOURS_A_MONTH} hours)");
    let width = bill.pods.iter().map(|pod| pod.name.len()).max().unwrap_or_default();
    let pods = bill.pods.iter().map(|pod| {
        let size = format!("{} vCPU, {} GB", pod.size.vcpu, pod.size.gb);
        leaf(format!("{:<width$}  {size:<17}  ${:.2}", pod.name, pod.monthly_cost))
    });
    let total = format!(
        "Fargate: {}, ${:.2} a month {}",
        counted(bill.pods.len(), "pod"),
        bill.monthly_cost,
        paint(DIM, price)
    );
    Branch(total, pods.collect())
}
