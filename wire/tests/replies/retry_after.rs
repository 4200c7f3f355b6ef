//! How long a refusal asks the client to wait.

use loadline_wire::refusal;

const EARLIER: &str = "Sun, 06 Nov 1994 08:49:37 GMT";
const LATER: &str = "Sun, 06 Nov 1994 08:49:42 GMT";

fn wait_ms(headers: &[(&str, &str)]) -> Option<u128> {
    let mut response = http::Response::builder().status(429);
    for (name, value) in headers {
        response = response.header(*name, *value);
    }
    refusal(&response.body(()).unwrap().into_parts().0, "").retry_after.map(|wait| wait.as_millis())
}

#[test]
fn a_number_is_in_seconds() {
    assert_eq!(wait_ms(&[("retry-after", "1.5")]), Some(1500));
}

#[test]
fn the_header_in_milliseconds_comes_first() {
    assert_eq!(wait_ms(&[("retry-after", "9"), ("retry-after-ms", "20")]), Some(20));
}

#[test]
fn a_date_counts_from_the_servers_own_date() {
    assert_eq!(wait_ms(&[("retry-after", LATER), ("date", EARLIER)]), Some(5000));
    assert_eq!(wait_ms(&[("retry-after", EARLIER), ("date", LATER)]), Some(0));
}

#[test]
fn a_value_that_gives_no_duration_is_ignored() {
    assert_eq!([LATER, "-1", "NaN", "soon"].map(|text| wait_ms(&[("retry-after", text)])), [None; 4]);
}

#[test]
fn an_endless_wait_is_capped() {
    assert!(wait_ms(&[("retry-after", "inf")]).is_some());
}
