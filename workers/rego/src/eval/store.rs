//! Where the documents under `data` that are not rules come from.

use usher_eval::json::Json;

/// Base documents, read on demand, so that a large inventory is never copied whole.
pub trait Store {
    /// What lies at `path` from the root of `data`, which may also lead into a document.
    ///
    /// `charge` is told bytes of work before it is done, and stops it by returning false. `None`
    /// stops the evaluation, as an interrupt does.
    fn read(&self, path: &[&str], charge: &mut dyn FnMut(usize) -> bool) -> Option<Stored<'_>>;
}

/// What a [`Store`] holds at a path.
#[derive(Debug)]
pub enum Stored<'a> {
    Nothing,
    Document(Json<'a>),
    /// An inner node, as its keys. They are sorted, and there is at least one.
    Keys(Vec<&'a str>),
}

impl Store for Json<'_> {
    /// A document is the store of its own fields.
    fn read(&self, path: &[&str], _: &mut dyn FnMut(usize) -> bool) -> Option<Stored<'_>> {
        let found = path.iter().try_fold(*self, |json, key| json.get(key));
        Some(found.map_or(Stored::Nothing, Stored::Document))
    }
}
