//! A consistent list, one page at a time. A page is bounded in bytes, whatever its objects' size.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Api, ApiError, ApiResult, Target, lenient};

const MAX_OBJECTS: u32 = 250;
const PAGE_BYTES: usize = 8 << 20;
/// The limit on a page that cannot be made smaller: one of a single object, or from a server that
/// does not page.
const MAX_BYTES: usize = 128 << 20;

pub(crate) struct Pages<'a> {
    api: &'a Api,
    target: &'a Target,
    /// The token for the next page. `None` after the last.
    from: Option<String>,
    size: u32,
}

/// One page of a list. Its objects stay JSON until they are asked for, since a tree of values is
/// many times as large.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Page {
    api_version: String,
    kind: String,
    metadata: Metadata,
    items: Option<Vec<Box<RawValue>>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Metadata {
    resource_version: String,
    r#continue: String,
    remaining_item_count: usize,
}

impl Api {
    pub(crate) fn pages<'a>(&'a self, target: &'a Target) -> Pages<'a> {
        Pages { api: self, target, from: Some(String::new()), size: MAX_OBJECTS }
    }

    pub(crate) async fn list(&self, target: &Target) -> ApiResult<Vec<Value>> {
        let mut pages = self.pages(target);
        let mut objects = Vec::new();
        while let Some(page) = pages.next().await? {
            objects.extend(page.into_objects());
        }
        Ok(objects)
    }

    /// A kind that is not installed has no objects.
    pub(crate) async fn list_if_served(&self, target: &Target) -> ApiResult<Vec<Value>> {
        self.list(target)
            .await
            .or_else(|error| if error.code == 404 { Ok(Vec::new()) } else { Err(error) })
    }

    /// The resourceVersion that a list would have now.
    pub(crate) async fn revision(&self, target: &Target) -> ApiResult<u64> {
        let first = Pages { size: 1, ..self.pages(target) }.next().await?;
        Ok(first.unwrap_or_default().version())
    }
}

impl Pages<'_> {
    pub(crate) async fn next(&mut self) -> ApiResult<Option<Page>> {
        let Some(from) = &self.from else { return Ok(None) };
        // The API server pages by count alone, so a page that turns out too large is asked for again.
        let json = loop {
            let request = self.target.list_request(self.size, from)?;
            match self.api.read(request, if self.size > 1 { PAGE_BYTES } else { MAX_BYTES }).await?
            {
                Some(json) => break json,
                None if self.size > 1 => self.size = self.size.div_ceil(8),
                None => return Err(ApiError::local("the API server sent too large a page")),
            }
        };
        if json.len() < PAGE_BYTES / 4 {
            self.size = (self.size * 2).min(MAX_OBJECTS);
        }
        let page: Page = serde_json::from_slice(&json)
            .map_err(|_| ApiError::local("the API server's answer is not a list"))?;
        self.from = Some(page.metadata.r#continue.clone()).filter(|token| !token.is_empty());
        Ok(Some(page))
    }
}

impl Page {
    pub(crate) fn version(&self) -> u64 {
        self.metadata.resource_version.parse().unwrap_or_default()
    }

    /// The objects on this page and, if the API server says, on those after it.
    pub(crate) fn objects_left(&self) -> usize {
        self.items.as_ref().map_or(0, Vec::len) + self.metadata.remaining_item_count
    }

    pub(crate) fn into_objects(self) -> impl Iterator<Item = Value> {
        self.items.into_iter().flatten().map(move |json| {
            let mut object = lenient::parse(json.get().as_bytes());
            // Built-in kinds' items come without their type.
            if let Some(fields) = object.as_object_mut() {
                fields.entry("kind").or_insert_with(|| self.kind.trim_end_matches("List").into());
                fields.entry("apiVersion").or_insert_with(|| self.api_version.as_str().into());
            }
            object
        })
    }
}
