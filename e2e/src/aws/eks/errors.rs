//! EKS's errors.

use crate::aws::reply::Error;

pub fn not_found(message: impl Into<String>) -> Error {
    Error::new(404, "ResourceNotFoundException", message)
}

pub fn in_use(message: impl Into<String>) -> Error {
    Error::new(409, "ResourceInUseException", message)
}

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(400, "InvalidParameterException", message)
}
