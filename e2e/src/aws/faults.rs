//! Denials and seeded faults. They touch only the product's calls.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::paging;
use super::principals::is_product;
use super::reply::{Error, Reply, Result};
use super::request::Request;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub enum Fault {
    Throttle,
    ServerError,
    /// No effect, and no answer for [`Faults::hang`].
    Hang,
    /// The call takes effect, then the connection breaks.
    LostAnswer,
    /// A read repeats the answer that it last got, if that was within [`Faults::staleness`].
    StaleRead,
    /// A list comes one item at a time.
    ShortPage,
    /// `PutTargets` or `RemoveTargets` fails inside a 200.
    FailedEntries,
}

impl Fault {
    pub const ALL: [Self; 7] = [
        Self::Throttle,
        Self::ServerError,
        Self::Hang,
        Self::LostAnswer,
        Self::StaleRead,
        Self::ShortPage,
        Self::FailedEntries,
    ];

    /// The others answer, though oddly.
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::StaleRead | Self::ShortPage)
    }
}

#[derive(Clone, Debug)]
pub struct Faults {
    pub seed: u64,
    /// From 0 to 1: how many calls fail in one of the `kinds`, and how many of the rest are stale or short.
    pub share: f64,
    pub kinds: Vec<Fault>,
    /// Which calls are at risk, as a pattern such as `iam:*`.
    pub actions: String,
    /// Each of these hits the next call of its action, such as `iam:CreateRole`, whatever the dice say.
    pub once: Vec<(Fault, &'static str)>,
    pub hang: Duration,
    pub staleness: Duration,
}

impl Default for Faults {
    fn default() -> Self {
        Self {
            seed: 0,
            share: 0.0,
            kinds: Fault::ALL.into(),
            actions: "*".into(),
            once: Vec::new(),
            hang: Duration::from_secs(60),
            staleness: Duration::from_secs(5),
        }
    }
}

impl Faults {
    /// One kind of fault on every call that matches `actions`.
    pub fn always(kind: Fault, actions: &str) -> Self {
        Self { share: 1.0, kinds: vec![kind], actions: actions.into(), ..Self::default() }
    }
}

#[derive(Default)]
pub struct Injector {
    pub faults: Faults,
    /// The services that answer every call with a server error.
    pub down: BTreeSet<String>,
    dice: fastrand::Rng,
    /// Patterns for a principal and an action.
    denials: Vec<(WildMatch, WildMatch)>,
    last_answers: HashMap<String, (Instant, Reply)>,
}

impl Injector {
    pub fn set_faults(&mut self, faults: Faults) {
        self.dice.seed(faults.seed);
        self.faults = faults;
    }

    pub fn deny(&mut self, principal: &str, action: &str) {
        self.denials.push((WildMatch::new(principal), WildMatch::new(action)));
    }

    pub fn clear_denials(&mut self) {
        self.denials.clear();
    }

    pub fn authorize(&self, request: &Request) -> Result<()> {
        let (principal, action) = (&request.principal, request.iam_action());
        let mut denials = self.denials.iter();
        if !is_product(principal) || !denials.any(|(who, what)| who.matches(principal) && what.matches(&action)) {
            return Ok(());
        }
        let (status, code) = match request.service.as_str() {
            "iam" | "sts" | "sqs" | "cloudwatch" => (403, "AccessDenied"),
            "ec2" => (403, "UnauthorizedOperation"),
            "eks" => (403, "AccessDeniedException"),
            _ => (400, "AccessDeniedException"),
        };
        let message = format!(
            "User: {principal} is not authorized to perform: {action} because no identity-based policy allows the {action} action"
        );
        Err(Error::new(status, code, message))
    }

    pub fn roll(&mut self, request: &Request) -> Option<Fault> {
        if !is_product(&request.principal) {
            return None;
        }
        if self.down.contains(&request.service) {
            return Some(Fault::ServerError);
        }
        let (action, once) = (request.iam_action(), &mut self.faults.once);
        if let Some(place) = once.iter().position(|(_, due)| *due == action) {
            return Some(once.remove(place).0);
        }
        if !WildMatch::new(&self.faults.actions).matches(&action) {
            return None;
        }
        let possible = self.faults.kinds.iter().copied().filter(|kind| self.can_hit(*kind, request));
        let (failures, quirks): (Vec<_>, Vec<_>) = possible.partition(|kind| kind.is_failure());
        let mut pick = |kinds: Vec<Fault>| (self.dice.f64() < self.faults.share).then(|| self.dice.choice(kinds))?;
        pick(failures).or_else(|| pick(quirks))
    }

    fn can_hit(&self, fault: Fault, request: &Request) -> bool {
        match fault {
            Fault::StaleRead => self.stale_answer(request).is_some(),
            Fault::ShortPage => paging::is_paged(request),
            Fault::FailedEntries => matches!(&*request.action, "PutTargets" | "RemoveTargets"),
            _ => true,
        }
    }

    pub fn remember(&mut self, request: &Request, reply: &Reply) {
        if is_product(&request.principal) && is_repeatable(request) && reply.status < 500 {
            self.last_answers.insert(key(request), (Instant::now(), reply.clone()));
        }
    }

    pub fn stale_answer(&self, request: &Request) -> Option<Reply> {
        let (given, reply) = self.last_answers.get(&key(request))?;
        (given.elapsed() < self.faults.staleness).then(|| reply.clone())
    }
}

pub fn throttled(service: &str) -> Error {
    let (status, code) = match service {
        "iam" | "sts" | "cloudwatch" => (400, "Throttling"),
        "ec2" => (503, "RequestLimitExceeded"),
        "sqs" => (400, "RequestThrottled"),
        "eks" => (429, "ThrottlingException"),
        _ => (400, "ThrottlingException"),
    };
    Error::new(status, code, "Rate exceeded")
}

pub fn server_error(service: &str) -> Error {
    let code = match service {
        "iam" => "ServiceFailure",
        "eks" | "ecr" => "ServerException",
        "events" => "InternalException",
        "ssm" => "InternalServerError",
        _ => "InternalError",
    };
    Error::new(500, code, "An internal error has occurred")
}

fn is_repeatable(request: &Request) -> bool {
    !request.is_write() && request.service != "sts" && request.action != "ReceiveMessage"
}

fn key(request: &Request) -> String {
    format!("{} {} {}", request.region, request.iam_action(), request.params)
}
