//! Failing a scenario on an error.

/// `expect`, with the error's causes on one readable line.
pub trait Must<T> {
    fn must(self, action: &str) -> T;
}

impl<T, E: Into<anyhow::Error>> Must<T> for Result<T, E> {
    #[track_caller]
    fn must(self, action: &str) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("cannot {action}: {:#}", error.into()),
        }
    }
}
