//! Work on builds that exist: checking their bytes, packing them, and clearing them away.

pub mod bundle;
pub mod gc;
pub mod verify;
