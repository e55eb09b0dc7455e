//! Kyverno's dialect.

mod cases; // Verdicts that Kyverno's CLI gives too.
mod cluster; // `resource.*` and `image.GetMetadata`.
mod compiling;
mod limits;

use usher_cel::{InputName, Reach, Scope};

fn scope(reach: Reach) -> Scope {
    let inputs = [
        InputName::Object,
        InputName::OldObject,
        InputName::Request,
        InputName::NamespaceObject,
        InputName::Exceptions,
    ];
    Scope::new(&inputs).kyverno(reach)
}
