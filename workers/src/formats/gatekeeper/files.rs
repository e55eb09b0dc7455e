//! Gatekeeper's objects in files.

use super::{Object, Settings, Strictness, assemble, is_gatekeepers};
use crate::{
    evaluators::CompileOptions,
    formats::{
        Format, Loaded,
        document::{FileError, Located},
        kinds::Kinds,
    },
};

pub(in crate::formats) struct Gatekeeper;

impl Format for Gatekeeper {
    fn kinds(&self) -> Kinds {
        Kinds::Open(is_gatekeepers)
    }

    fn compile<'a>(
        &self,
        documents: &'a [Located],
        options: &CompileOptions,
        loaded: &mut Loaded<'a>,
    ) -> Result<(), FileError> {
        let strictness = Strictness::Strict;
        let read =
            documents.iter().map(|it| it.read_with(|object| Object::read(object, strictness)));
        let read = read.collect::<Result<Vec<_>, _>>()?;
        let settings = Settings { options, is_shadow: false, strictness };
        loaded.add_related(documents, assemble(&Vec::from_iter(&read), settings))
    }
}
