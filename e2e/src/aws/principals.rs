//! The account, and who calls it.

pub const ACCOUNT: &str = "123456789012";
pub const STS_AUDIENCE: &str = "sts.amazonaws.com";

/// The principal of [`Aws::sdk_config`]. Faults, denials and held writes never touch it.
pub const TEST: &str = "test";
/// The principal of [`Aws::stand_in_config`], spared like [`TEST`].
pub const STAND_IN: &str = "stand-in";
/// The principal of [`Aws::env`]: a person running the product with static keys.
pub const USER: &str = "user";

pub const SECRET_KEY: &str = "sandbox";

pub fn is_product(principal: &str) -> bool {
    ![TEST, STAND_IN].contains(&principal)
}
