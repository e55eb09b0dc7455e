//! The host's answers within one review.

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Answer, Host, Query};

/// Remembers each answer, so that every policy of a review sees the same, and nothing is fetched twice.
#[derive(Debug, Default)]
pub(crate) struct Answers(Mutex<Vec<(Query, Answer)>>);

impl Answers {
    /// The answer that is remembered or cached. `None` if it has to be fetched.
    pub(crate) fn get(&self, host: &dyn Host, query: &Query) -> Option<Answer> {
        self.remembered(query).or_else(|| Some(self.remember(query, host.cached(query)?)))
    }

    pub(crate) async fn fetch(&self, host: &dyn Host, query: &Query, deadline: Instant) -> Answer {
        match self.get(host, query) {
            Some(answer) => answer,
            None => self.remember(query, host.fetch(query, deadline).await),
        }
    }

    fn remembered(&self, query: &Query) -> Option<Answer> {
        self.0.lock().iter().find(|(asked, _)| asked == query).map(|(_, answer)| answer.clone())
    }

    fn remember(&self, query: &Query, answer: Answer) -> Answer {
        self.0.lock().push((query.clone(), answer.clone()));
        answer
    }
}
