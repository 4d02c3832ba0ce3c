//! What Karpenter needs when its Fargate subnets have no way out.

use super::finding::{Findings, Known, Level, not_applicable};
use super::reader::Reader;
use super::site::Site;
use crate::aws::network;
use crate::desired::facts::Reach;
use crate::desired::karpenter::{QUEUE_VARIABLE, running};
use crate::model::class::ClassSpec;
use crate::model::{Reason, Result, listing};

const SERVICES: [&str; 7] = ["ec2", "ecr.api", "ecr.dkr", "eks", "s3", "ssm", "sts"];

/// The services that the VPC has an endpoint for.
pub type Seen = Result<Vec<String>>;

pub async fn observe(reader: &Reader<'_>, site: &Site) -> Seen {
    isolated_profile(site)?;
    reader.only_in_trouble()?;
    let vpc = &site.cluster.known()?.vpc_id;
    reader.aws(async |aws| network::endpoint_services(aws, vpc).await).await
}

fn isolated_profile(site: &Site) -> Result<&str> {
    let (pods, network) = (site.karpenter_pods.known()?, site.network.known()?);
    let has_proxy = site.setting("HTTPS_PROXY")?.or(site.setting("https_proxy")?).is_some();
    let is_isolated = |id: &String| network.reach(id) == Some(Reach::Isolated);
    let mut hosting =
        site.profiles.known()?.iter().filter(|live| pods.iter().any(|pod| pod.profile.as_deref() == Some(live.name())));
    let isolated = hosting.find(|live| !has_proxy && live.profile.subnets.iter().any(is_isolated));
    isolated
        .map(|live| live.name())
        .ok_or_else(|| not_applicable("Karpenter is in no Fargate subnet that lacks a way out"))
}

pub fn check(site: &Site, seen: &Seen, found: &mut Findings) -> Result<()> {
    let (profile, karpenter) = (isolated_profile(site)?, site.karpenter()?);
    let place = format!("Karpenter's profile {profile} has a subnet with no default route");
    // The endpoints may be in another VPC, so only a Karpenter that is down shows that they are lacking.
    let level = Level::breaking_if(!karpenter.is_available());
    let (image, isolated) = match karpenter.is_ours() {
        true => ("spec.karpenter.image", "spec.karpenter.isolatedVPC"),
        false => ("controller.image.repository", "settings.isolatedVPC"),
    };
    if running::container(karpenter).image.starts_with("public.ecr.aws/") {
        let cause = format!("{place}, and its image is on public.ecr.aws, which has no VPC endpoint");
        found.add(level, Reason::ImageUnreachable, cause, format!("copy the image to private ECR and set {image}"));
    }
    if site.setting("ISOLATED_VPC")? != Some("true") && !site.is_setting_hidden("ISOLATED_VPC")? {
        let cause = format!("{place}, so its calls for prices and to IAM keep failing");
        found.warning(Reason::IsolatedVpcNotSet, cause, format!("set {isolated} to true"));
    }
    let present = seen.known()?;
    let lacks =
        |service: &&str| !present.iter().any(|name| name.trim_end_matches(".cn").ends_with(&format!(".{service}")));
    let needed = SERVICES.into_iter().chain(site.setting(QUEUE_VARIABLE)?.map(|_| "sqs"));
    let missing: Vec<_> = needed.filter(lacks).collect();
    if !missing.is_empty() {
        let cause = format!("{place}, and the VPC has no endpoint for {}", listing(missing));
        let fix = "create them, with private DNS and with port 443 open to the cluster's security group";
        found.add(level, Reason::VpcEndpointsMissing, cause, fix);
    }
    let with_role: Vec<_> =
        site.classes_in_use()?.into_iter().filter(|class| ClassSpec::of(class.spec()).role.is_some()).collect();
    if !with_role.is_empty() && lacks(&"iam") {
        let classes = listing(with_role.iter().map(|class| class.name()));
        let cause =
            format!("{place}, and class {classes} has it make an instance profile in IAM, which has no endpoint here");
        found.warning(
            Reason::IamUnreachable,
            cause,
            "make the profile yourself, and give the class instanceProfile in place of role",
        );
    }
    Ok(())
}
