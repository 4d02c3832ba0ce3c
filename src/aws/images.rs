//! The AMIs that nodes run, which kfs only reads.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::{self, Filter};
use jiff::Timestamp;

use super::{Aws, Called, Result, owned};
use crate::model::ami::Image;

/// How many values EC2 takes in a filter.
const MOST_IDS: usize = 200;

/// Leaves out those that are gone, where asking by id would fail. A failure is remembered like an answer.
pub async fn describe(aws: &Aws, ids: BTreeSet<&str>) -> Result<Vec<Image>> {
    let ids = Vec::from_iter(ids.into_iter().map(String::from));
    let fetch = async {
        let mut images = Vec::new();
        for ids in ids.chunks(MOST_IDS) {
            let filter = Filter::builder().name("image-id").set_values(Some(ids.into())).build();
            let call = aws.ec2.describe_images().filters(filter).include_deprecated(true);
            images.extend(call.send().await.during("ec2:DescribeImages")?.images().iter().map(image));
        }
        Ok(images)
    };
    aws.cache.read("AMI", &ids.join(","), async { Ok(fetch.await) }).await?
}

fn image(live: &types::Image) -> Image {
    let created = live.creation_date().and_then(|date| date.parse::<Timestamp>().ok());
    Image {
        id: owned(live.image_id()),
        name: owned(live.name()),
        created: created.and_then(|created| Timestamp::from_second(created.as_second()).ok()),
    }
}
