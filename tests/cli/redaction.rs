//! Whom `--redact` must hide, and whom it must not.

use serde_json::{Value, json};

use crate::support::{ACCOUNT, Scratch, event, in_session, lines, with};

fn redacted(records: impl IntoIterator<Item = Value>, by: &str) -> String {
    Scratch::new()
        .write("a.json", lines(records))
        .run(&format!("top a.json --by {by} --redact --format csv"))
        .exits(0)
        .out
}

#[test]
fn people_are_hidden_whatever_they_call_with() {
    let agents =
        ["kubectl.exe/v1.30.2 (windows/amd64)", "[S3Console/0.4, aws-internal/3 aws-sdk-java/1.12]", "AWS Internal"];
    let call = |(number, agent)| {
        with(event(number, 0, &format!("example.operator{number}"), "s3.ListBuckets"), json!({"userAgent": agent}))
    };
    let guest = json!({"userIdentity": {"type": "FederatedUser", "arn": format!("arn:aws:sts::{ACCOUNT}:federated-user/example.guest")}});
    let shown =
        redacted((1..).zip(agents).map(call).chain([with(event(9, 0, "", "s3.ListBuckets"), guest)]), "principal");
    assert!(shown.matches("person-").count() == 4 && !shown.contains("example"), "{shown}");
}

#[test]
fn a_message_that_was_cut_leaves_no_part_of_a_secret() {
    for kept in 1..12 {
        let message = format!("{} is denied arn:aws:iam::444455556666:role/x", "a".repeat(176 - kept));
        let shown =
            redacted([with(event(1, 0, "builder", "sts.AssumeRole"), json!({"errorMessage": message}))], "message");
        assert!(shown.contains("is denied") && !shown.contains("iam::4"), "{shown}");
    }
}

#[test]
fn a_role_keeps_its_name_though_a_session_is_part_of_it() {
    let shown =
        redacted([in_session(event(1, 0, "", "kms.Sign"), "checkout-api-role", "checkout-api")], "caller,session");
    assert!(shown.contains("checkout-api-role,person-"), "{shown}");
}
