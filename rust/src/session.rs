//! Sessions that a process starts and stops by itself.

use crate::hooks;
use core::ffi::{c_int, c_void, CStr};
use core::fmt;
use core::mem::{size_of, transmute};
use core::time::Duration;

/// What a session records. Each setter is the option of `gpuctl start` that has a like name.
///
/// ```
/// let options = gpud::Options::default().stacks(true).stack_interval(10);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use = "a setter returns the changed options"]
#[non_exhaustive]
pub struct Options {
    all_api_calls: bool,
    profiler_range: bool,
    arguments: bool,
    wait_when_full: bool,
    whole_graphs: bool,
    stacks: bool,
    stack_interval: u32,
    duration: Option<Duration>,
}

macro_rules! setters {
    ($($(#[$help:meta])* $name:ident: $type:ty,)*) => {$(
        $(#[$help])*
        pub fn $name(mut self, $name: $type) -> Self {
            self.$name = $name.into();
            self
        }
    )*};
}

impl Options {
    setters! {
        /// Every CUDA call, not only those that launch or wait.
        all_api_calls: bool,
        /// Only between `cudaProfilerStart` and `cudaProfilerStop`.
        profiler_range: bool,
        /// Store the command's arguments.
        arguments: bool,
        /// Wait for a daemon that is behind, unless it stalls.
        wait_when_full: bool,
        /// Time each graph launch as one. Only before CUDA starts, with `CUDA_INJECTION64_PATH` set.
        whole_graphs: bool,
        /// Take the call stacks of launches and waits.
        stacks: bool,
        /// With `stacks`: of one call in this many; 0 for all.
        stack_interval: u32,
        /// After which the daemon ends the session.
        duration: Duration,
    }
}

/// `struct gpud_options`.
#[repr(C)]
struct RawOptions {
    size: usize,
    flags: u64,
    duration_ms: u64,
    stack_interval: u64,
}

impl From<Options> for RawOptions {
    fn from(options: Options) -> Self {
        // To the library, 0 is no limit.
        let milliseconds = |time: Duration| time.as_millis().clamp(1, u64::MAX.into()) as u64;
        Self {
            size: size_of::<Self>(),
            flags: u64::from(options.all_api_calls)
                | u64::from(options.profiler_range) << 1
                | u64::from(options.arguments) << 2
                | u64::from(options.wait_when_full) << 3
                | u64::from(options.whole_graphs) << 4
                | u64::from(options.stacks) << 5,
            duration_ms: options.duration.map_or(0, milliseconds),
            stack_interval: options.stack_interval.into(),
        }
    }
}

/// Why [`start`] or [`stop`] failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// `libgpud.so.1` is not in the process, in its environment or on the library path.
    NoLibrary,
    /// No daemon answers.
    NoDaemon,
    /// The process is in a session already.
    InSession,
    /// The process is in no session.
    NoSession,
    /// Another of the errno values that `gpud.h` lists.
    Errno(i32),
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoLibrary => formatter.write_str("libgpud.so.1 was not found"),
            Self::NoDaemon => formatter.write_str("no gpud daemon answers"),
            Self::InSession => formatter.write_str("the process is in a gpud session already"),
            Self::NoSession => formatter.write_str("the process is in no gpud session"),
            Self::Errno(number) => write!(formatter, "gpud failed with errno {number}"),
        }
    }
}

impl core::error::Error for Error {}

fn result_of(status: c_int) -> Result<(), Error> {
    const ENOENT: c_int = 2;
    const ESRCH: c_int = 3;
    const ECONNREFUSED: c_int = 111;
    const EALREADY: c_int = 114;
    match -status {
        0 => Ok(()),
        ENOENT | ECONNREFUSED => Err(Error::NoDaemon),
        EALREADY => Err(Error::InSession),
        ESRCH => Err(Error::NoSession),
        number => Err(Error::Errno(number)),
    }
}

fn export(name: &CStr) -> Result<*mut c_void, Error> {
    hooks::export(name).ok_or(Error::NoLibrary)
}

/// Asks the daemon to trace this process, and returns once it is recording, or after 10 s.
pub fn start(options: Options) -> Result<(), Error> {
    type Start = extern "C" fn(&RawOptions) -> c_int;
    // SAFETY: `gpud.h` gives the function this type.
    let start = unsafe { transmute::<*mut c_void, Start>(export(c"gpud_start")?) };
    result_of(start(&options.into()))
}

/// Ends this process's session, and returns once all of it is stored, or after 30 s.
pub fn stop() -> Result<(), Error> {
    type Stop = extern "C" fn() -> c_int;
    // SAFETY: `gpud.h` gives the function this type.
    let stop = unsafe { transmute::<*mut c_void, Stop>(export(c"gpud_stop")?) };
    result_of(stop())
}
