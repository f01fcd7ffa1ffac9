//! Names stretches of a program and of its kernels, so that gpud can tell their GPU work apart.
//!
//! ```
//! for step in 0..3 {
//!     let _step = gpud::range!("step {step}");
//!     let loss = gpud::scope("forward", || 0.25);
//!     gpud::counter("loss", loss);
//! }
//! gpud::mark!("checkpoint");
//! ```
//!
//! Nothing is linked, allocated or started. The calls record under `gpuctl run`, and once gpud has
//! attached to the process; otherwise they do nothing.
//!
//! A future gets its range from [`InRange::in_range`], and a region of a kernel from
//! [`device_range!`].
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(asm_experimental_arch))]

pub mod device;
mod future;
#[cfg_attr(
    not(all(
        target_os = "linux",
        target_env = "gnu",
        not(target_feature = "crt-static"),
        not(miri)
    )),
    path = "hooks/absent.rs"
)]
mod hooks;
mod name;
mod range;
mod session;

pub use future::{InRange, Ranged};
#[doc(hidden)]
pub use name::Formatted;
pub use name::Name;
pub use range::{scope, Range};
pub use session::{start, stop, Error, Options};

/// Whether ranges and marks are recorded now. Use it to skip work that only a trace needs.
#[inline]
pub fn is_recording() -> bool {
    hooks::is_recording()
}

/// Records an instant.
#[inline]
pub fn mark(name: impl Name) {
    if is_recording() {
        name.with_str(hooks::mark);
    }
}

/// Records a value of a named series.
#[inline]
pub fn counter(name: impl Name, value: impl Into<f64>) {
    if is_recording() {
        name.with_str(|name| hooks::counter(name, value.into()));
    }
}

/// A [`Name`] that is formatted only in a session, and cut at 512 bytes. It takes what `format!` does.
#[macro_export]
macro_rules! name {
    ($($format:tt)+) => {
        $crate::Formatted(::core::format_args!($($format)+))
    };
}

/// Opens a [`Range`]. It takes what `format!` does, and formats only in a session.
#[macro_export]
macro_rules! range {
    ($($format:tt)+) => {
        $crate::Range::new($crate::name!($($format)+))
    };
}

/// Records an instant. It takes what `format!` does, and formats only in a session.
#[macro_export]
macro_rules! mark {
    ($($format:tt)+) => {
        $crate::mark($crate::name!($($format)+))
    };
}
