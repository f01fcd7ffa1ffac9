//! Ranges and events in kernels. On any target but `nvptx64` they do nothing, so code that also
//! runs on the host may have them.

use core::cell::UnsafeCell;

const NAME_BYTES: usize = 128;
const SHARDS: usize = 128;

/// Counts and times the rest of the block, for `gpuctl explain` and `--inspect ranges`.
///
/// ```
/// fn step(values: &mut [f32]) {
///     gpud::device_range!("scale");
///     values[0] *= 2.0;
/// }
/// ```
///
/// The name is a constant of at most 127 bytes, with no zero among them:
///
/// ```compile_fail,E0080
/// gpud::device_range!("a\0b");
/// ```
///
/// `--cfg gpud_no_device_ranges` compiles ranges out.
#[macro_export]
macro_rules! device_range {
    ($name:expr) => {
        // gpud knows both variables by their names. Each range has its own switch, so that a
        // kernel needs no symbol of this crate, and with that no linker.
        #[allow(non_upper_case_globals)]
        let _scope = {
            static gpud_device_on: $crate::device::Switch = $crate::device::Switch::new();
            static gpud_range_: $crate::device::Sums = $crate::device::Sums::named($name);
            $crate::device::Scope::enter(&gpud_device_on, &gpud_range_)
        };
    };
}

/// Triggers one of the GPU's 16 events, which `gpuctl explain --instructions` counts. It is one
/// instruction, with or without a session.
///
/// ```
/// gpud::device::pmevent::<3>();
/// ```
///
/// ```compile_fail,E0080
/// gpud::device::pmevent::<16>();
/// ```
#[inline(always)]
pub fn pmevent<const EVENT: u8>() {
    const { assert!(EVENT < 16, "events are numbered from 0 to 15") };
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: it changes nothing that a program can see.
    unsafe {
        core::arch::asm!("pmevent {};", const EVENT, options(nomem, nostack));
    }
}

#[doc(hidden)]
#[repr(transparent)]
pub struct Switch(UnsafeCell<u32>);

// SAFETY: gpud writes it only while no kernel runs.
unsafe impl Sync for Switch {}

impl Switch {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(UnsafeCell::new(0))
    }
}

/// A range's variable, as `docs/device-ranges.md` lays it out. A shard is a cache line.
#[doc(hidden)]
#[repr(C, align(128))]
pub struct Sums {
    name: [u8; NAME_BYTES],
    shards: UnsafeCell<[[u64; 16]; SHARDS]>,
}

// SAFETY: kernels only add to the shards, atomically.
unsafe impl Sync for Sums {}

impl Sums {
    pub const fn named(text: &str) -> Self {
        assert!(text.len() < NAME_BYTES, "a name has at most 127 bytes");
        let mut name = [0; NAME_BYTES];
        let mut at = 0;
        while at < text.len() {
            name[at] = text.as_bytes()[at];
            assert!(name[at] != 0, "a name has no zero in it");
            at += 1;
        }
        Self {
            name,
            shards: UnsafeCell::new([[0; 16]; SHARDS]),
        }
    }
}

#[doc(hidden)]
pub use scope::Scope;

#[cfg(not(all(target_arch = "nvptx64", not(gpud_no_device_ranges))))]
mod scope {
    #[doc(hidden)]
    pub struct Scope;

    impl Scope {
        #[inline(always)]
        pub fn enter(_: &'static super::Switch, _: &'static super::Sums) -> Self {
            Self
        }
    }
}

#[cfg(all(target_arch = "nvptx64", not(gpud_no_device_ranges)))]
mod scope;
