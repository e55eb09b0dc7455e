//! The memory that an evaluation's values borrow from.

use bumpalo::Bump;

/// The most memory that an arena keeps when it is reset, so that one large request does not hold
/// memory for good.
const RETAINED_BYTES: usize = 256 * 1024;

/// Scratch memory for evaluations.
#[derive(Debug, Default)]
pub struct Arena(Bump);

impl Arena {
    /// The allocator. Whoever uses it must charge the meter first.
    #[inline]
    pub fn bump(&self) -> &Bump {
        &self.0
    }

    /// Frees all values, and keeps a small amount of memory for the next evaluation.
    #[inline]
    pub fn reset(&mut self) {
        if self.0.allocated_bytes() > RETAINED_BYTES {
            self.0 = Bump::new();
        } else {
            self.0.reset();
        }
    }

    /// The memory that this arena holds.
    pub fn allocated_bytes(&self) -> usize {
        self.0.allocated_bytes()
    }
}
