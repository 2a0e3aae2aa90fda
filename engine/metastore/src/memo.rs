//! The answers that one edition of the catalog has given to the questions that every query asks. Rights are not among them.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::TableName;
use crate::edition::{Edition, Editions};

/// With this many it starts afresh.
const MAX_ANSWERS: usize = 4096;

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Question {
    Table(TableName),
    Version(String),
    CommittedIntents(String),
    ViewsOf(String),
    GroupsVersion,
}

#[derive(Debug)]
pub struct Memos {
    editions: Editions,
    latest: Mutex<Option<Arc<Memo>>>,
}

#[derive(Debug)]
pub struct Memo {
    edition: Edition,
    answers: Mutex<HashMap<Question, Box<dyn Any + Send>>>,
}

impl Memos {
    pub fn new(editions: Editions) -> Self {
        Self { editions, latest: Mutex::default() }
    }

    /// That of the catalog as it is now.
    pub fn current(&self) -> Option<Arc<Memo>> {
        let mut latest = self.latest.lock();
        let edition = self.editions.current()?;
        latest.take_if(|memo| memo.edition != edition || memo.answers.lock().len() >= MAX_ANSWERS);
        Some(Arc::clone(latest.get_or_insert_with(|| Arc::new(Memo { edition, answers: Mutex::default() }))))
    }

    pub fn is_current(&self, memo: &Memo) -> bool {
        self.editions.current() == Some(memo.edition)
    }
}

impl Memo {
    pub fn get<T: Clone + 'static>(&self, question: &Question) -> Option<T> {
        self.answers.lock().get(question)?.downcast_ref().cloned()
    }

    pub fn put<T: Send + 'static>(&self, question: Question, answer: T) {
        self.answers.lock().insert(question, Box::new(answer));
    }
}
