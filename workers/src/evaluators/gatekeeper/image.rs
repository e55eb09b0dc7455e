//! The parts of an image's name, as an AssignImage replaces them.

/// An empty part is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ImageParts {
    pub(crate) domain: String,
    pub(crate) path: String,
    /// With its leading `:` or `@`.
    pub(crate) tag: String,
}

impl ImageParts {
    /// Splits a name as it is written. No registry and no tag is implied.
    pub(crate) fn of(image: &str) -> Self {
        let is_domain = |first: &str| first.contains(['.', ':']) || first == "localhost";
        let (domain, rest) =
            image.split_once('/').filter(|(first, _)| is_domain(first)).unwrap_or(("", image));
        let (path, tag) = rest.split_at(rest.find([':', '@']).unwrap_or(rest.len()));
        Self { domain: domain.into(), path: path.into(), tag: tag.into() }
    }

    /// An image's name, with these parts in place of its own.
    pub(super) fn replace_in(&self, image: &str) -> String {
        let own = Self::of(image);
        let [domain, path, tag] =
            [(&self.domain, &own.domain), (&self.path, &own.path), (&self.tag, &own.tag)]
                .map(|(new, old)| if new.is_empty() { old } else { new });
        let slash = if domain.is_empty() { "" } else { "/" };
        format!("{domain}{slash}{path}{tag}")
    }
}
