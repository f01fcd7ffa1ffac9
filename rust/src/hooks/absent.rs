//! What stands for `hooks` on a target that cannot have the library. No call leaves any code.

use core::ffi::{c_void, CStr};

#[inline(always)]
pub fn is_recording() -> bool {
    false
}

#[inline(always)]
pub fn open(_: &str) -> usize {
    0
}

#[inline(always)]
pub fn close(_: usize) {}

#[inline(always)]
pub fn mark(_: &str) {}

#[inline(always)]
pub fn counter(_: &str, _: f64) {}

#[inline(always)]
pub fn export(_: &CStr) -> Option<*mut c_void> {
    None
}
