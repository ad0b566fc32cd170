//! What the names of AWS's operations mean to detection.

use crate::model::{Outcome, Window};
use crate::traffic::Traffic;

pub const CHANGES_OF_LOGGING: [&str; 7] = [
    "cloudtrail.PutEventSelectors",
    "cloudtrail.StartLogging",
    "cloudtrail.CreateTrail",
    "cloudtrail.UpdateTrail",
    "cloudtrail.CreateEventDataStore",
    "cloudtrail.UpdateEventDataStore",
    "cloudtrail.StartEventDataStoreIngestion",
];

/// IAM's changes are logged here, wherever they take effect.
pub const REGION_OF_IAM: &str = "us-east-1";

/// Whether anybody changed what CloudTrail logs during `time`.
pub fn changed_logging(traffic: &Traffic, time: Window) -> bool {
    let span = traffic.timeline.during(time);
    let operations = CHANGES_OF_LOGGING.iter().filter_map(|name| traffic.facts.names.find(name));
    let streams = operations.flat_map(|operation| traffic.of_operation(operation));
    let mut points = streams.flat_map(|stream| Traffic::during(stream, &span));
    points.any(|point| traffic.label_set(point).outcome() == Outcome::Ok)
}
