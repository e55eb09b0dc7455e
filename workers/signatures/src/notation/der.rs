//! A reader of DER that keeps each element's own bytes, since signatures cover them.

use x509_parser::asn1_rs::{Any, FromDer};

pub(super) const INTEGER: u8 = 0x02;
pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const OID: u8 = 0x06;
pub(super) const GENERALIZED_TIME: u8 = 0x18;
pub(super) const SEQUENCE: u8 = 0x30;
pub(super) const SET: u8 = 0x31;
/// The tags `[0]` and `[1]` on a simple value.
pub(super) const PRIMITIVE_0: u8 = 0x80;
pub(super) const PRIMITIVE_1: u8 = 0x81;
/// The tags `[0]` and `[1]` around other elements.
pub(super) const CONSTRUCTED_0: u8 = 0xa0;
pub(super) const CONSTRUCTED_1: u8 = 0xa1;

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    /// The tag, the length and the content.
    pub(super) whole: &'a [u8],
    pub(super) content: &'a [u8],
}

/// A run of elements. It ends early at anything malformed.
#[derive(Clone)]
pub(super) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn new(der: &'a [u8]) -> Self {
        Self(der)
    }

    /// The next element if it has `tag`. Otherwise nothing is read, which suits an optional field.
    pub(super) fn element(&mut self, tag: u8) -> Option<Element<'a>> {
        if self.0.first() == Some(&tag) { self.next() } else { None }
    }

    /// The content of the next element, if it has `tag`.
    pub(super) fn content(&mut self, tag: u8) -> Option<&'a [u8]> {
        self.element(tag).map(|it| it.content)
    }

    /// The elements within the next element, if it has `tag`.
    pub(super) fn enter(&mut self, tag: u8) -> Option<Self> {
        self.content(tag).map(Self)
    }
}

impl<'a> Iterator for Reader<'a> {
    type Item = Element<'a>;

    fn next(&mut self) -> Option<Element<'a>> {
        let (rest, any) = Any::from_der(self.0).ok()?;
        let whole = self.0.get(..self.0.len() - rest.len())?;
        self.0 = rest;
        Some(Element { whole, content: any.data })
    }
}
