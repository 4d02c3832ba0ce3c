use std::time::Duration;

use aws_sdk_ec2::types::Filter;
use aws_sdk_ssm::Client;
use jiff::Timestamp;
use kfs_e2e::harness::Scenario;

use super::assert_refused;

const BOTTLEROCKET: &str = "/aws/service/bottlerocket/aws-k8s-1.34/x86_64";
const AL2023: &str = "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/arm64/standard";
const DAY: Duration = Duration::from_secs(86_400);

pub async fn ssm_and_ec2_tell_of_the_same_releases(s: &Scenario) {
    let ssm = Client::new(&s.aws.sdk_config());
    let get = async |name: String| ssm.get_parameter().name(name).send().await.unwrap().parameter.unwrap();
    let value = async |name: String| get(name).await.value.unwrap();
    let old = value(format!("{BOTTLEROCKET}/latest/image_id")).await;
    let unpublished = ssm.get_parameter().name(format!("{BOTTLEROCKET}/1.47.0/image_id")).send().await;
    assert_refused(unpublished, "ParameterNotFound", "");

    assert_eq!(s.publish_release("bottlerocket", 3 * DAY), "bottlerocket@v1.47.0");
    let new = value(format!("{BOTTLEROCKET}/latest/image_id")).await;
    assert_ne!(new, old);
    assert_eq!(value(format!("{BOTTLEROCKET}/1.46.0/image_id")).await, old);
    assert_eq!(value(format!("{BOTTLEROCKET}/1.47.0/image_id")).await, new);
    let version = get(format!("{BOTTLEROCKET}/latest/image_version")).await;
    let modified = Timestamp::from_second(version.last_modified_date.unwrap().secs()).unwrap();
    assert_eq!(Timestamp::now().duration_since(modified).as_hours(), 72);

    let image = s.ec2().describe_images().image_ids(&new).send().await.unwrap().images.unwrap().remove(0);
    assert_eq!(image.name.unwrap(), format!("bottlerocket-aws-k8s-1.34-x86_64-v{}", version.value.unwrap()));
    assert_eq!(image.creation_date.unwrap().parse::<Timestamp>().unwrap(), modified);
    let by_name = Filter::builder().name("name").values("bottlerocket-aws-k8s-1.34-x86_64-v1.4*").build();
    assert_eq!(s.ec2().describe_images().owners("amazon").filters(by_name).send().await.unwrap().images().len(), 4);

    let day = s.latest_release("al2023").replace("al2023@v", "");
    let own = format!("{AL2023}/amazon-eks-node-al2023-arm64-standard-1.34-v{day}/image_id");
    assert_eq!(value(own).await, value(format!("{AL2023}/recommended/image_id")).await);
    let retired = "/aws/service/eks/optimized-ami/1.34/amazon-linux-2/recommended/image_id";
    let several = ssm.get_parameters().names(format!("{AL2023}/recommended/release_version")).names(retired);
    let several = several.send().await.unwrap();
    assert!(several.parameters()[0].value().unwrap().ends_with(&format!("-{day}")));
    assert_eq!(several.invalid_parameters(), [retired]);
}

pub async fn a_service_that_is_down_fails_only_the_product(s: &Scenario) {
    let name = format!("{BOTTLEROCKET}/latest/image_id");
    let read = async |config| Client::new(&config).get_parameter().name(&name).send().await;
    s.aws.take_down("ssm");
    assert_refused(read(s.aws.sdk_config_as("product")).await, "InternalServerError", "");
    read(s.aws.sdk_config()).await.unwrap();
    s.aws.bring_up("ssm");
    read(s.aws.sdk_config_as("product")).await.unwrap();
}
