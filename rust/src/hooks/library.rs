//! Finds `libgpud.so`. It is never linked, so that a program runs where there is none.

use core::ffi::{c_char, c_int, c_void, CStr};
use core::ptr::NonNull;

const SONAME: &CStr = c"libgpud.so.1";
const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;

// Before glibc 2.34, `dlopen` is not in libc itself.
#[link(name = "dl")]
extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn secure_getenv(name: *const c_char) -> *const c_char;
}

/// A handle that is never closed.
#[derive(Clone, Copy)]
pub struct Library(NonNull<c_void>);

impl Library {
    fn open(path: &CStr, flags: c_int) -> Option<Self> {
        // SAFETY: the path is gpud's library, whose constructor asks nothing of its caller.
        NonNull::new(unsafe { dlopen(path.as_ptr(), RTLD_LAZY | flags) }).map(Self)
    }

    /// The address of one of its exports.
    pub fn function(self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the handle is `dlopen`'s.
        NonNull::new(unsafe { dlsym(self.0.as_ptr(), name.as_ptr()) }).map(NonNull::as_ptr)
    }
}

/// Another tool's library is left alone: it would not know the crate's table.
fn named_in(variable: &CStr) -> Option<Library> {
    const FILE: &[u8] = b"libgpud.so";
    // SAFETY: the value is a C string, and whoever changes the environment has promised that no
    // other thread reads it.
    let path = unsafe {
        let value = secure_getenv(variable.as_ptr());
        (!value.is_null()).then(|| CStr::from_ptr(value))
    }?;
    let file = path.to_bytes().rsplit(|&byte| byte == b'/').next()?;
    file.starts_with(FILE).then(|| Library::open(path, 0))?
}

/// The library that the process has, or was prepared with.
pub fn find() -> Option<Library> {
    Library::open(SONAME, RTLD_NOLOAD)
        .or_else(|| named_in(c"NVTX_INJECTION64_PATH"))
        .or_else(|| named_in(c"CUDA_INJECTION64_PATH"))
}

/// As `find`, or else the one on the library path.
pub fn load() -> Option<Library> {
    find().or_else(|| Library::open(SONAME, 0))
}
