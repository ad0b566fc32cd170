//! Random calls of every provider, and the records that their logs would have.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::model::{MINUTE, SECOND, Time, logged_id};

/// How many calls there are of each provider and time, and whether they failed.
pub type CallCounts = BTreeMap<(&'static str, Time, bool), usize>;

struct Log<'a> {
    random: &'a mut Rng,
    records: Vec<Value>,
    made: CallCounts,
}

/// The records as lines of JSON, and the calls that they tell of. They lie around a midnight.
pub fn random(random: &mut Rng) -> (Vec<String>, CallCounts) {
    let mut log = Log { random, records: Vec::new(), made: CallCounts::new() };
    let start: Time = "2026-03-01T23:00:00Z".parse().unwrap();
    for _ in 0..50 {
        // No second is so near an hour's end that a record logged a moment later is in the next.
        let time = start + log.random.i64(0..90) * MINUTE + log.random.i64(0..40) * SECOND;
        let failed = log.random.bool();
        let kinds = [Log::aws, Log::aws, Log::kubernetes, Log::azure, Log::gcp];
        kinds[log.random.usize(..kinds.len())](&mut log, time, failed);
    }
    (log.records.iter().map(Value::to_string).collect(), log.made)
}

fn with(mut record: Value, more: Value) -> Value {
    record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    record
}

impl Log<'_> {
    fn id(&mut self) -> String {
        logged_id("", self.random.u128(1..)).unwrap()
    }

    fn made(&mut self, provider: &'static str, time: Time, failed: bool) {
        *self.made.entry((provider, time, failed)).or_default() += 1;
    }

    fn aws(&mut self, time: Time, failed: bool) {
        let [id, other, shared] = [(); 3].map(|()| self.id());
        let arn = format!("arn:aws:sts::111122223333:assumed-role/worker/{}", &self.id()[..8]);
        let error = failed.then_some("AccessDenied");
        let plain = json!({"eventTime": time, "eventSource": "kms.amazonaws.com", "eventName": "Decrypt", "userAgent": "Boto3/1.34",
            "userIdentity": {"type": "AssumedRole", "arn": arn}, "errorCode": error,
            "requestParameters": {"keyId": "alias/app", "grant": self.random.u8(..3)}});
        let own = with(plain.clone(), json!({"eventID": id}));
        match self.random.u8(..4) {
            0 => self.records.push(own),
            1 => self.records.push(plain),
            2 => self.records.extend([
                with(own, json!({"errorCode": "NotYetKnown"})),
                with(plain, json!({"eventID": other, "addendum": {"originalEventID": id}})),
            ]),
            // Across accounts: each side's record, and each side's console, which leaves out the shared id.
            _ => {
                let owners =
                    json!({"eventID": other, "userIdentity": {"type": "AWSAccount", "accountId": "111122223333"}});
                for copy in [own, with(plain, owners)] {
                    self.records.extend(self.random.bool().then(|| copy.clone()));
                    self.records.push(with(copy, json!({"sharedEventID": shared})));
                }
            }
        }
        self.made("aws", time, failed);
    }

    fn kubernetes(&mut self, time: Time, failed: bool) {
        let request =
            json!({"auditID": self.id(), "verb": "get", "requestURI": "/version", "user": {"username": "probe"}});
        let complete = json!({"stage": "ResponseComplete", "responseStatus": {"code": if failed { 404 } else { 200 }}});
        let at = |time: Time| {
            with(request.clone(), json!({"requestReceivedTimestamp": time, "stageTimestamp": time + 7000}))
        };
        self.records.extend(self.random.bool().then(|| with(at(time), json!({"stage": "RequestReceived"}))));
        // A client sends the same id again. Each time may be logged again by an aggregated server, nearer to the next.
        for time in (0..self.random.i64(1..4)).map(|again| time + again * 8 * SECOND) {
            self.records.push(with(at(time), complete.clone()));
            self.records.extend(self.random.bool().then(|| with(at(time + 4 * SECOND), complete.clone())));
            self.made("kubernetes", time, failed);
        }
    }

    /// The times of a call's start, its progress and its outcome, which may be hours apart.
    fn stages(&mut self, start: Time) -> [Time; 3] {
        let end = start + self.random.i64(2..7000) * SECOND;
        [start, start + (end - start) / 2, end]
    }

    fn azure(&mut self, time: Time, failed: bool) {
        let call = json!({"operationName": "Microsoft.Compute/disks/write", "category": "Write", "correlationId": self.id(),
            "resourceId": "/subscriptions/s1/providers/Microsoft.Compute/disks/d", "caller": "deployer"});
        for (time, status) in
            self.stages(time).into_iter().zip(["Start", "Accept", if failed { "Failure" } else { "Success" }])
        {
            self.records.push(with(call.clone(), json!({"time": time, "resultType": status})));
        }
        self.made("azure", time, failed);
    }

    fn gcp(&mut self, time: Time, failed: bool) {
        let id = self.id();
        let [start, _, end] = self.stages(time);
        let edges =
            if self.random.bool() { vec![(start, true, true)] } else { vec![(start, true, false), (end, false, true)] };
        for (time, first, last) in edges {
            let status = json!({"code": if failed && last { 9 } else { 0 }});
            self.records.push(json!({"timestamp": time, "insertId": format!("{id}{last}"), "logName": "projects/p1/logs/activity",
                "protoPayload": {"@type": "type.googleapis.com/google.cloud.audit.AuditLog", "methodName": "v1.compute.disks.insert", "status": status},
                "operation": {"id": id, "producer": "compute", "first": first, "last": last}}));
        }
        self.made("gcp", time, failed);
    }
}
