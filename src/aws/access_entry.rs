//! An EKS access entry, through which a node or pod execution role joins the cluster.

use serde_json::json;

use super::role::Head;
use super::tags::{is_ours, retag_eks, tag_change, tags_from, tags_to};
use super::{Aws, Called, Result, owned};
use crate::api::StringMap;
use crate::desired::tags::Retag;
use crate::model::{Change, Problem, Reason, Step, Verb};

pub const KIND: &str = "access entry";
/// An entry is bound to its role's hidden id, and looks fine after the role is made anew.
const ROLE_ID_TAG: &str = "karpenterfargate.dev/role-id";

#[derive(Clone, Debug)]
pub struct Live {
    pub arn: String,
    pub entry_type: String,
    /// Seconds since the epoch.
    pub created: i64,
    pub tags: StringMap,
}

#[derive(Debug)]
pub struct Wanted<'a> {
    pub cluster: &'a str,
    pub role_arn: &'a str,
    pub entry_type: &'static str,
    /// The role, if the stack owns it. Then any entry for it is the stack's too.
    pub own_role: Option<&'a Head>,
    pub tags: &'a StringMap,
}

#[derive(Debug)]
pub enum Write {
    Create { cluster: String, entry_type: &'static str, tags: StringMap },
    Tag { arn: String, retag: Retag },
    Delete { cluster: String },
}

pub async fn observe(aws: &Aws, cluster: &str, role_arn: &str) -> Result<Option<Live>> {
    let fetch = async {
        let call = aws.eks.describe_access_entry().cluster_name(cluster).principal_arn(role_arn);
        let answer = call.send().await.found("eks:DescribeAccessEntry")?;
        Ok(answer.and_then(|answer| answer.access_entry).map(|entry| Live {
            arn: owned(entry.access_entry_arn()),
            entry_type: owned(entry.r#type()),
            created: entry.created_at().map_or(i64::MAX, |time| time.secs()),
            tags: tags_from(entry.tags()),
        }))
    };
    aws.cache.read(KIND, role_arn, fetch).await
}

/// Why an entry does not let its role join.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    WrongType,
    /// It belongs to an earlier role of the same name.
    EarlierRole,
}

impl Live {
    pub fn fault(&self, entry_type: &str, role: Option<&Head>) -> Option<Fault> {
        if !self.admits(entry_type) {
            return Some(Fault::WrongType);
        }
        role.filter(|role| self.predates(role)).map(|_| Fault::EarlierRole)
    }

    /// A Windows entry grants all that a Linux one does.
    fn admits(&self, entry_type: &str) -> bool {
        self.entry_type == entry_type || (entry_type, self.entry_type.as_str()) == ("EC2_LINUX", "EC2_WINDOWS")
    }

    fn predates(&self, role: &Head) -> bool {
        // Two services' clocks need not agree to the second.
        const SKEW: i64 = 1;
        self.tags.get(ROLE_ID_TAG).map_or(self.created.saturating_add(SKEW) < role.created, |id| *id != role.id)
    }
}

pub fn diff(wanted: &Wanted, live: Option<&Live>) -> Result<Vec<Step<Write>>, Problem> {
    let Wanted { cluster, role_arn, entry_type, own_role, .. } = *wanted;
    let mut tags = wanted.tags.clone();
    tags.extend(own_role.map(|role| (ROLE_ID_TAG.into(), role.id.clone())));
    let create = Change::aws(Verb::Create, KIND, role_arn).setting(&json!({"type": entry_type}));
    let create = create.by(Write::Create { cluster: cluster.into(), entry_type, tags: tags.clone() });
    let Some(live) = live else { return Ok(vec![create]) };

    let fault = live.fault(entry_type, own_role);
    if fault == Some(Fault::WrongType) && own_role.is_none() {
        return Err(Problem::stalled(
            Reason::WrongAccessEntryType,
            format!(
                "the access entry of {role_arn} has type {}, and joining this way needs {entry_type}",
                live.entry_type
            ),
            "delete the entry, and kfs creates the right one; or use another role",
        ));
    }
    if fault.is_some() {
        return Ok(vec![removal(cluster, role_arn), create]);
    }
    let retag = tag_change(KIND, role_arn, &live.tags, &tags).filter(|_| is_ours(&live.tags));
    Ok(retag.map(|(change, retag)| change.by(Write::Tag { arn: live.arn.clone(), retag })).into_iter().collect())
}

pub fn removal(cluster: &str, role_arn: &str) -> Step<Write> {
    Change::aws(Verb::Delete, KIND, role_arn).by(Write::Delete { cluster: cluster.into() })
}

impl super::Write for Write {
    async fn apply(&self, aws: &Aws, role_arn: &str) -> Result<()> {
        match self {
            Self::Create { cluster, entry_type, tags } => {
                let call = aws.eks.create_access_entry().cluster_name(cluster).principal_arn(role_arn);
                call.r#type(*entry_type).set_tags(tags_to(tags)).send().await.during("eks:CreateAccessEntry")?;
            }
            Self::Tag { arn, retag } => retag_eks(aws, arn, retag).await?,
            Self::Delete { cluster } => {
                let call = aws.eks.delete_access_entry().cluster_name(cluster).principal_arn(role_arn);
                call.send().await.found("eks:DeleteAccessEntry")?;
            }
        }
        Ok(())
    }
}
