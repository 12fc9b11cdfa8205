//! The Trace Event format.

use serde_json::{Value, json};

#[derive(Debug, Clone)]
pub(super) struct Event {
    pub name: String,
    /// The line of the timeline that it is drawn on.
    pub track: String,
    pub start_ms: f64,
    pub ms: f64,
    pub bytes: u64,
}

pub(super) fn json(events: &[Event]) -> String {
    let (mut tracks, mut entries): (Vec<&str>, Vec<Value>) = Default::default();
    for event in events {
        let thread = tracks.iter().position(|track| *track == event.track).unwrap_or(tracks.len()) + 1;
        if thread > tracks.len() {
            tracks.push(&event.track);
            entries.push(json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": thread, "args": {"name": event.track}}));
        }
        entries.push(json!({
            "ph": "X", "name": event.name, "cat": "qcc", "pid": 1, "tid": thread,
            "ts": event.start_ms * 1e3, "dur": event.ms * 1e3, "args": {"bytes": event.bytes},
        }));
    }
    json!({"displayTimeUnit": "ms", "traceEvents": entries}).to_string()
}
