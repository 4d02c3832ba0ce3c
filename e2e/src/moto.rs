//! moto, which serves IAM, SQS, EventBridge, CloudWatch, SSM, EC2 and STS behind the front.

use std::process::Command;

use anyhow::Result;

use crate::port::Port;
use crate::process::Process;
use crate::{Folder, aws, environment, tools};

pub struct Moto {
    _process: Process,
    port: Port,
}

impl Moto {
    pub async fn start(folder: &Folder) -> Result<Self> {
        let port = Port::reserve()?;
        let mut command = Command::new(tools::find("moto_server")?);
        environment::isolate(&mut command);
        command
            .args(["--host", "127.0.0.1", "--port", &port.number.to_string()])
            .envs(aws::MOTO_ENV)
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .current_dir(folder.state());
        let process = Process::spawn("moto", command, &folder.logs())?;
        process.wait_until(|| port.is_listening()).await?;
        let moto = Self { _process: process, port };
        moto.load_ec2().await?;
        Ok(moto)
    }

    /// moto loads a service at its first call. EC2 takes seconds, which can pass while the API server starts.
    async fn load_ec2(&self) -> Result<()> {
        let client = reqwest::Client::builder().no_proxy().build()?;
        client
            .post(self.url())
            .header("Authorization", "AWS4-HMAC-SHA256 Credential=sandbox/20260101/us-east-1/ec2/aws4_request")
            .header("Content-Type", "application/x-www-form-urlencoded")
            .body("Action=DescribeVpcs&Version=2016-11-15")
            .send()
            .await?
            .error_for_status()?;
        Ok(())
    }

    /// moto itself, without the front's strictness, faults or log.
    pub fn url(&self) -> String {
        format!("http://{}", self.port)
    }
}
