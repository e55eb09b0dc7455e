//! The built-in functions.

mod differential; // Against the real OPA.
mod grammar;
mod limits;
mod table;
mod values; // What OPA cannot judge, and where Usher differs from it.
