//! Gatekeeper's objects in files.

use super::{Assembled, Object, Settings, Strictness, assemble, is_gatekeepers};
use crate::{
    evaluators::CompileOptions,
    formats::{
        Format, Loaded, Related,
        document::{FileError, Located},
        kinds::Kinds,
    },
    policy::{Lint, Warning},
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
        let mut read = Vec::new();
        for document in documents {
            document.check_shape()?;
            let object = Object::read(&document.manifest.value, Strictness::Strict);
            read.push(object.map_err(|error| document.field_error(error))?);
        }
        let all = assemble(
            &Vec::from_iter(&read),
            Settings { options, is_shadow: false, strictness: Strictness::Strict },
        );
        for (document, assembled) in documents.iter().zip(all) {
            let Assembled { policies, mut warnings, error, is_in_conflict } = assembled;
            match error {
                Some(error) if is_in_conflict => {
                    warnings.push(Warning::at(&error.path, Lint::Conflict, &error.cause))
                }
                Some(error) => return Err(document.field_error(error)),
                None => {}
            }
            loaded.related.push(Related { document, policies, warnings });
        }
        Ok(())
    }
}
