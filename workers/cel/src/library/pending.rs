//! The types of libraries that have no functions yet.

use crate::{
    eval::{Context, NO_OVERLOAD, Outcome},
    value::Val,
};

#[derive(Debug, PartialEq)]
pub(crate) enum Cidr {}
#[derive(Debug)]
pub(crate) struct NamedFormat {
    pub(crate) name: &'static str,
}
#[derive(Debug)]
pub(crate) struct Url<'a> {
    pub(crate) text: &'a str,
}
#[derive(Debug, PartialEq)]
pub(crate) struct Semver<'a> {
    pub(crate) prerelease: &'a str,
}
#[derive(Debug)]
pub(crate) enum Quantity {}
pub(crate) enum Pattern {}

impl Quantity {
    pub(crate) fn parse(_: &str) -> Result<Quantity, ()> {
        Err(())
    }
    pub(crate) fn millis(&self) -> Option<i128> {
        match *self {}
    }
    pub(crate) fn compare(&self, _: &Quantity) -> std::cmp::Ordering {
        match *self {}
    }
}

impl Pattern {
    pub(crate) fn new(_: &str) -> Result<Pattern, &'static str> {
        Err("not supported")
    }
    pub(crate) fn bytes(&self) -> usize {
        match *self {}
    }
}

pub(crate) fn sort_by_keys<'a>(_: &mut Context<'a>, _: &[Val<'a>], _: &[Val<'a>]) -> Outcome<'a> {
    Err(NO_OVERLOAD)
}
