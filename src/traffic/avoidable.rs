//! Avoidable calls on an account's timeline.

use super::account::Traffic;
use super::point::DataPoint;
use crate::model::{DAY, HOUR, Map, Time, Window, ratio};
use crate::series::Series;

impl Traffic<'_> {
    /// The last 24 hours of its data, from the start of an hour, since requests are counted by the hour.
    pub fn last_day(&self) -> Window {
        let end = self.timeline.time_of(&self.timeline.all()).end;
        Window::new((end - DAY).ceil(HOUR), end)
    }

    fn hour_of(&self, point: &DataPoint) -> Time {
        self.timeline.intervals[point.at].start.floor(HOUR)
    }

    /// The avoidable calls among `points`, over time. They are known only by the hour, so are spread over its intervals
    /// in proportion to the label set's calls.
    pub fn avoidable_series(&self, points: &[&DataPoint]) -> Series {
        let mut calls_by_label_set_and_hour: Map<(u32, Time), f64> = Map::default();
        for point in points {
            *calls_by_label_set_and_hour.entry((point.label_set, self.hour_of(point))).or_default() += point.calls;
        }
        let avoidable_calls = |point: &DataPoint| {
            let hour = self.hour_of(point);
            let avoidable_in_hour = self.scope.avoidable.calls(point.label_set, hour);
            let all_in_hour = calls_by_label_set_and_hour[&(point.label_set, hour)];
            point.calls * ratio(avoidable_in_hour, all_in_hour).min(1.0)
        };
        Series::new(&self.timeline, points.iter().map(|&point| (point.at, avoidable_calls(point))))
    }

    /// Whether the data point's waste could not be judged, because its requests are hidden or were not counted.
    pub fn is_unjudged(&self, point: &DataPoint) -> bool {
        self.scope.avoidable.is_unknown(point.label_set, self.hour_of(point))
    }
}
