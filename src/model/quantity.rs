//! Kubernetes quantities.

pub const MIB: f64 = 1024.0 * 1024.0;
pub const GIB: f64 = 1024.0 * MIB;

/// In cores or bytes.
pub fn quantity(written: &str) -> Option<f64> {
    let number = written.trim_end_matches(char::is_alphabetic);
    let power = |base: f64, unit: &str| {
        (1..).zip(["K", "M", "G", "T", "P", "E"]).find(|(_, u)| unit.eq_ignore_ascii_case(u)).map(|(n, _)| base.powi(n))
    };
    let factor = match &written[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        unit => unit.strip_suffix('i').map_or_else(|| power(1000.0, unit), |unit| power(1024.0, unit))?,
    };
    Some(number.parse::<f64>().ok()? * factor).filter(|size| size.is_finite() && *size >= 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_every_unit() {
        let known = [("2", 2.0), ("250m", 0.25), ("1M", 1e6), ("1k", 1e3), ("1e3", 1e3), ("1.5Gi", 1536.0 * MIB)];
        for (written, value) in known {
            assert_eq!(quantity(written), Some(value), "{written}");
        }
        assert_eq!(["", "Gi", "1Xi", "1é", "-1", "1e999"].map(quantity), [None; 6]);
    }
}
