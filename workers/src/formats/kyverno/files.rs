//! Kyverno's objects in files.

use super::{Object, assemble, is_kyvernos};
use crate::{
    evaluators::CompileOptions,
    formats::{
        Format, Loaded, Settings, Strictness,
        document::{FileError, Located},
        kinds::Kinds,
    },
};

pub(in crate::formats) struct Kyverno;

impl Format for Kyverno {
    fn kinds(&self) -> Kinds {
        Kinds::Open(is_kyvernos)
    }

    fn compile<'a>(
        &self,
        documents: &'a [Located],
        options: &CompileOptions,
        loaded: &mut Loaded<'a>,
    ) -> Result<(), FileError> {
        let strictness = Strictness::Strict;
        let read = documents.iter().map(|document| {
            document.read_with(|object| Object::read(object, &options.kyverno, strictness))
        });
        let read = read.collect::<Result<Vec<_>, _>>()?;
        let settings = Settings { options, is_shadow: false, strictness };
        loaded.add_related(documents, assemble(&Vec::from_iter(&read), settings))
    }
}
