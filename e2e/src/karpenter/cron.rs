//! The schedule of a budget: five fields, in UTC.

use std::ops::RangeInclusive;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

pub struct Cron {
    minutes: Vec<i8>,
    hours: Vec<i8>,
    days: Vec<i8>,
    months: Vec<i8>,
    weekdays: Vec<i8>,
    /// Both kinds of day are named, and then one is enough.
    takes_either_day: bool,
}

impl Cron {
    pub fn parse(schedule: &str) -> Option<Self> {
        let line = match schedule {
            "@hourly" => "0 * * * *",
            "@daily" | "@midnight" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            "@yearly" | "@annually" => "0 0 1 1 *",
            line => line,
        };
        let line = line.to_lowercase().replace('?', "*");
        let [minutes, hours, days, months, weekdays] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            minutes: values(minutes, 0..=59, &[])?,
            hours: values(hours, 0..=23, &[])?,
            days: values(days, 1..=31, &[])?,
            months: values(months, 1..=12, &MONTHS)?,
            weekdays: values(weekdays, 0..=6, &WEEKDAYS)?,
            takes_either_day: days != "*" && weekdays != "*",
        })
    }

    /// After `since`, and up to `until`.
    pub fn fires_within(&self, since: Timestamp, until: Timestamp) -> bool {
        let (since, until) = (TimeZone::UTC.to_datetime(since), TimeZone::UTC.to_datetime(until));
        let dates = since.date().series(1.day()).take_while(|date| *date <= until.date());
        dates.filter(|date| self.fires_on(*date)).any(|date| {
            let mut times =
                self.hours.iter().flat_map(|hour| self.minutes.iter().map(move |minute| date.at(*hour, *minute, 0, 0)));
            times.any(|time| since < time && time <= until)
        })
    }

    fn fires_on(&self, date: Date) -> bool {
        let by_day = self.days.contains(&date.day());
        let by_weekday = self.weekdays.contains(&date.weekday().to_sunday_zero_offset());
        self.months.contains(&date.month())
            && if self.takes_either_day { by_day || by_weekday } else { by_day && by_weekday }
    }
}

/// `names` stand for the first numbers of `all`.
fn values(field: &str, all: RangeInclusive<i8>, names: &[&str]) -> Option<Vec<i8>> {
    let number = |word: &str| {
        let named = all.clone().zip(names).find(|(_, name)| **name == word);
        named.map(|(number, _)| number).or_else(|| word.parse().ok()).filter(|number| all.contains(number))
    };
    let mut values = Vec::new();
    for part in field.split(',') {
        let (range, step) = part.split_once('/').map_or((part, None), |(range, step)| (range, Some(step)));
        let range = match range.split_once('-') {
            Some((first, last)) => number(first)?..=number(last)?,
            None if range == "*" => all.clone(),
            None if step.is_some() => number(range)?..=*all.end(),
            None => number(range)?..=number(range)?,
        };
        values.extend(range.step_by(step.unwrap_or("1").parse().ok().filter(|step| *step > 0)?));
    }
    Some(values)
}
