//! Waits for AWS on a person's behalf, and gives up in words meant for one.

use std::time::{Duration, Instant};

use crate::aws::Aws;
use crate::model::{Problem, Reason, Result};

/// A profile can wait behind another one, or behind an update of the cluster.
const PROFILE_PATIENCE: Duration = Duration::from_mins(30);
/// Enough for a new role to reach every service.
const ERROR_PATIENCE: Duration = Duration::from_mins(3);

/// Repeats a pass for as long as what stops it can be expected to clear. Each new cause is announced.
pub async fn persist<T>(aws: &Aws, announce: fn(&str), mut pass: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let (started, mut last_progress) = (Instant::now(), Instant::now());
    let (mut pause, mut told) = (Duration::from_millis(20), String::new());
    loop {
        let problem = match pass().await {
            Err(problem) if !problem.is_stalled() => problem,
            result => return result.map_err(for_a_person),
        };
        if problem.reason == Reason::ProfileBusy || problem.has_aws_code("ResourceInUseException") {
            last_progress = Instant::now();
        }
        if started.elapsed() > PROFILE_PATIENCE || last_progress.elapsed() > ERROR_PATIENCE {
            return Err(for_a_person(problem));
        }
        if told != problem.cause {
            announce(&problem.cause);
            told = problem.cause;
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(5));
        aws.cache.expire();
    }
}

/// Problems are worded for the controller, which retries for ever and is told to run this command.
pub fn for_a_person(problem: Problem) -> Problem {
    if problem.reason == Reason::AccessDenied {
        return problem.fixed_by("use an identity that may manage IAM roles, policies and Fargate profiles");
    }
    if problem.is_stalled() {
        return problem;
    }
    problem
        .given_up()
        .fixed_by("check the AWS credentials and the cluster, then run this again; it carries on where it stopped")
}
