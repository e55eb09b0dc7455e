//! The differences between two revisions of an object. What they share is not looked into, so the
//! work grows with the changes and not with the object.

use usher_cel::json::Json;

use super::MutationError;
use crate::{kubernetes::schema::Segment, runtime::Context};

/// One difference, as an operation of a JSON Patch.
#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    Add(Json<'a>),
    Replace(Json<'a>),
    Remove,
}

type Visit<'v, 'a> = dyn FnMut(&[Segment<'a>], Change<'a>) -> Result<(), MutationError> + 'v;

/// Calls `visit` with each change and its path, in the order in which a patch must make them.
pub(super) fn for_each_change<'a>(
    before: Json<'a>,
    after: Json<'a>,
    context: &Context<'_>,
    visit: &mut Visit<'_, 'a>,
) -> Result<(), MutationError> {
    Walk { path: Vec::new(), context, visit }.compare(before, after)
}

/// Whether there is any change.
pub(crate) fn differs(
    before: Json<'_>,
    after: Json<'_>,
    context: &Context<'_>,
) -> Result<bool, MutationError> {
    if before.is_shared_with(after) {
        return Ok(false);
    }
    let text_bytes = after.as_str().map_or(0, str::len);
    context.charge(4 * (1 + after.len()) + text_bytes / 64)?;
    if before.len() != after.len() {
        return Ok(true);
    }
    if before.is_object() && after.is_object() {
        for (position, (key, new)) in after.entries().enumerate() {
            let Some(old) = before.get_near(key, position) else { return Ok(true) };
            if differs(old, new, context)? {
                return Ok(true);
            }
        }
    } else if before.is_array() && after.is_array() {
        for (old, new) in before.items().zip(after.items()) {
            if differs(old, new, context)? {
                return Ok(true);
            }
        }
    } else {
        return Ok(before != after);
    }
    Ok(false)
}

/// The JSON pointers of the first `limit` changes.
pub(crate) fn changed_paths(
    before: Json<'_>,
    after: Json<'_>,
    limit: usize,
    context: &Context<'_>,
) -> Result<Vec<String>, MutationError> {
    let mut paths = Vec::new();
    for_each_change(before, after, context, &mut |path, _| {
        paths.extend((paths.len() < limit).then(|| pointer(path)));
        Ok(())
    })?;
    Ok(paths)
}

/// A path as a JSON pointer.
pub(super) fn pointer(path: &[Segment<'_>]) -> String {
    let mut pointer = String::with_capacity(16 * path.len());
    for segment in path {
        pointer.push('/');
        match segment {
            Segment::Key(key) if key.contains(['~', '/']) => {
                pointer.push_str(&key.replace('~', "~0").replace('/', "~1"));
            }
            Segment::Key(key) => pointer.push_str(key),
            Segment::Index(index) => pointer.push_str(&index.to_string()),
        }
    }
    pointer
}

struct Walk<'w, 'v, 'a> {
    path: Vec<Segment<'a>>,
    context: &'w Context<'w>,
    visit: &'w mut Visit<'v, 'a>,
}

impl<'a> Walk<'_, '_, 'a> {
    fn compare(&mut self, before: Json<'a>, after: Json<'a>) -> Result<(), MutationError> {
        if before.is_shared_with(after) {
            return Ok(());
        }
        let text_bytes = after.as_str().map_or(0, str::len);
        self.context.charge(4 * (1 + before.len() + after.len()) + text_bytes / 64)?;
        if before.is_object() && after.is_object() {
            self.compare_fields(before, after)
        } else if before.is_array() && after.is_array() {
            self.compare_items(before, after)
        } else if before != after {
            (self.visit)(&self.path, Change::Replace(after))
        } else {
            Ok(())
        }
    }

    fn compare_fields(&mut self, before: Json<'a>, after: Json<'a>) -> Result<(), MutationError> {
        let mut differing = Vec::new();
        let mut kept = 0;
        for (position, (key, new)) in after.entries().enumerate() {
            let old = before.get_near(key, position);
            kept += usize::from(old.is_some());
            if !old.is_some_and(|old| old.is_shared_with(new)) {
                differing.push((key, old, Some(new)));
            }
        }
        if kept < before.len() {
            let removed = before.entries().filter(|(key, _)| after.get(key).is_none());
            differing.extend(removed.map(|(key, old)| (key, Some(old), None)));
        }
        differing.sort_by_key(|(key, _, new)| (new.is_none(), *key));
        for (key, old, new) in differing {
            self.descend(Segment::Key(key), old, new)?;
        }
        Ok(())
    }

    fn compare_items(&mut self, before: Json<'a>, after: Json<'a>) -> Result<(), MutationError> {
        // Without this, an item inserted at the front would seem to change every other.
        let from_the_end = before.items().rev().zip(after.items().rev());
        let shared_tail = from_the_end.take_while(|(old, new)| old.is_shared_with(*new)).count();
        let old_len = before.len() - shared_tail;
        let new_len = after.len() - shared_tail;
        let mut old_items = before.items().take(old_len);
        let mut new_items = after.items().take(new_len);
        for index in 0..old_len.max(new_len) {
            // Each removal moves the next item into the same place.
            self.descend(Segment::Index(index.min(new_len)), old_items.next(), new_items.next())?;
        }
        Ok(())
    }

    fn descend(
        &mut self,
        segment: Segment<'a>,
        before: Option<Json<'a>>,
        after: Option<Json<'a>>,
    ) -> Result<(), MutationError> {
        self.path.push(segment);
        match (before, after) {
            (Some(before), Some(after)) => self.compare(before, after)?,
            (None, Some(after)) => (self.visit)(&self.path, Change::Add(after))?,
            (_, None) => (self.visit)(&self.path, Change::Remove)?,
        }
        self.path.pop();
        Ok(())
    }
}
