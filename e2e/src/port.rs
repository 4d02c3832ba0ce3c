//! Loopback ports for child processes, which cannot be handed an open socket.

use std::fmt;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below the range from which the kernel picks, so that no outgoing connection takes a reserved port.
const RANGE: Range<u16> = 20_000..32_000;

/// A TCP port that no other sandbox takes while this value lives, even while nothing listens on it.
/// It displays as `127.0.0.1:PORT`.
pub struct Port {
    pub number: u16,
    /// The UDP port of the same number is the lock: it holds across processes and goes with its owner.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        (0..1000).find_map(|_| Self::take(fastrand::u16(RANGE))).context("no loopback port is free")
    }

    fn take(number: u16) -> Option<Self> {
        let _lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        Some(Self { number, _lock })
    }

    pub async fn is_listening(&self) -> bool {
        tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, self.number)).await.is_ok()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "127.0.0.1:{}", self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_is_not_given_twice() {
        let port = Port::reserve().unwrap();
        assert!(Port::take(port.number).is_none());
    }
}
