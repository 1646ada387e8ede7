//! Sends a call once if its result is at hand. Paseo wants that of a replay, and it halves the events of quick calls.

use std::collections::{HashMap, VecDeque};

use crate::paseo::{Event, Id, Item, Row, ToolStatus};

/// Holds events back from a running call until its result has taken its place.
#[derive(Default)]
pub struct Merge {
    held: VecDeque<Event>,
    /// How many events have been let go.
    released: usize,
    /// The place of each running call among all events.
    running: HashMap<Id, usize>,
}

impl Merge {
    /// For live events, of which none may wait.
    pub fn batch(events: Vec<Event>) -> Vec<Event> {
        let mut merge = Self::default();
        let mut events = merge.settle(events);
        events.extend(merge.held);
        events
    }

    /// Takes the timeline's next events, and returns those that are final.
    pub fn settle(&mut self, events: Vec<Event>) -> Vec<Event> {
        for event in events {
            let mut place = self.released + self.held.len();
            if let Event::Item { item: Item { row: Row::ToolCall { call_id, status, .. }, .. }, .. } = &event {
                place = self.running.remove(call_id).unwrap_or(place);
                if *status == ToolStatus::Running {
                    self.running.insert(call_id.clone(), place);
                }
            }
            match self.held.get_mut(place - self.released) {
                Some(earlier) => *earlier = event,
                None => self.held.push_back(event),
            }
        }
        let count = self.running.values().min().map_or(self.held.len(), |first| first - self.released);
        self.released += count;
        self.held.drain(..count).collect()
    }
}
