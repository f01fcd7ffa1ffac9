//! The functions of `libgpud.so` that record, and how they get here.
//!
//! The crate presents itself as a copy of NVTX 3 whose only table is one of gpud's own. gpud fills
//! that in both of its ways for NVTX: when the copy calls in, and by finding the copy in memory
//! after an attach. The library is never unloaded, so a function that was set stays valid.
//! `client/nvtx/guards.h` is the other side.

mod library;

use core::ffi::{c_int, c_uint, c_void, CStr};
use core::mem::{size_of, transmute};
use core::ptr::{from_ref, null, null_mut};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};

const NVTX_VERSION: u32 = 3;
const NVTX_INIT_STATE_COMPLETE: u32 = 2;
const NVTX_ETID_CALLBACKS: u32 = 1;
const GUARDS_MODULE: c_uint = 31;

type Slot = AtomicPtr<c_void>;

/// In the order of `enum guards_slot`.
#[repr(C)]
struct Slots {
    is_recording: Slot,
    open: Slot,
    close: Slot,
    mark: Slot,
    counter: Slot,
}

type Table = [&'static Slot; size_of::<Slots>() / size_of::<Slot>()];

/// `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks {
    size: usize,
    get_table: extern "C" fn(c_uint, &mut Option<&Table>, &mut c_uint) -> c_int,
}

/// `NvtxExportTableVersionInfo`.
#[repr(C)]
struct VersionInfo {
    size: usize,
    version: u32,
    reserved: u32,
    set_tool_version: extern "C" fn(u32),
}

/// `nvtxGlobals_t`. Its atomics keep it in writable memory, where gpud looks.
#[repr(C)]
struct Globals {
    state: AtomicU32,
    callbacks: Callbacks,
    version: VersionInfo,
    slots: Slots,
    table: Table,
}

// `used`, since the optimiser cannot see that an attach writes to it.
#[used]
static GLOBALS: Globals = Globals {
    state: AtomicU32::new(NVTX_INIT_STATE_COMPLETE),
    callbacks: Callbacks {
        size: size_of::<Callbacks>(),
        get_table,
    },
    version: VersionInfo {
        size: size_of::<VersionInfo>(),
        version: NVTX_VERSION,
        reserved: 0,
        set_tool_version,
    },
    slots: Slots {
        is_recording: Slot::new(null_mut()),
        open: Slot::new(null_mut()),
        close: Slot::new(null_mut()),
        mark: Slot::new(null_mut()),
        counter: Slot::new(null_mut()),
    },
    table: [
        &GLOBALS.slots.is_recording,
        &GLOBALS.slots.open,
        &GLOBALS.slots.close,
        &GLOBALS.slots.mark,
        &GLOBALS.slots.counter,
    ],
};

static LOOKED: AtomicBool = AtomicBool::new(false);

extern "C" fn get_table(module: c_uint, table: &mut Option<&Table>, size: &mut c_uint) -> c_int {
    if module != GUARDS_MODULE {
        return 0;
    }
    *table = Some(&GLOBALS.table);
    *size = GLOBALS.table.len() as c_uint;
    1
}

extern "C" fn set_tool_version(_: u32) {}

extern "C" fn get_export_table(id: u32) -> *const c_void {
    match id {
        NVTX_ETID_CALLBACKS => from_ref(&GLOBALS.callbacks).cast(),
        _ => null(),
    }
}

/// Has the library fill the table.
fn connect(library: library::Library) {
    type Inject = extern "C" fn(extern "C" fn(u32) -> *const c_void) -> c_int;
    if let Some(function) = library.function(c"InitializeInjectionNvtx2") {
        // SAFETY: NVTX gives that function this type.
        let inject = unsafe { transmute::<*mut c_void, Inject>(function) };
        inject(get_export_table);
    }
}

/// Threads that race each do it all, which is harmless. A lock could be left held by a fork.
#[cold]
fn look_for_library() {
    if let Some(library) = library::find() {
        connect(library);
    }
    // Release, so that a thread that skips this sees the table filled.
    LOOKED.store(true, Ordering::Release);
}

/// A function of `gpud.h`. For that, the library is also looked for on the library path.
pub fn export(name: &CStr) -> Option<*mut c_void> {
    let library = library::load()?;
    connect(library);
    library.function(name)
}

/// Calls the function in a slot, or gives the default if there is none.
macro_rules! call {
    ($slot:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        // Acquire: an attach sets the slots from another thread, once the library is ready.
        let function = GLOBALS.slots.$slot.load(Ordering::Acquire);
        // SAFETY: a slot is null, or has a function of the type that guards.h gives it.
        let function = unsafe {
            transmute::<*mut c_void, Option<extern "C" fn($($type),*) -> $result>>(function)
        };
        function.map_or_else(Default::default, |function| function($($argument),*))
    }};
}

#[inline]
pub fn is_recording() -> bool {
    if !LOOKED.load(Ordering::Acquire) {
        look_for_library();
    }
    call!(is_recording() -> bool)
}

#[inline]
pub fn open(name: &str) -> usize {
    call!(open(name.as_ptr() => *const u8, name.len() => usize) -> usize)
}

#[inline]
pub fn close(token: usize) {
    call!(close(token => usize) -> ())
}

#[inline]
pub fn mark(name: &str) {
    call!(mark(name.as_ptr() => *const u8, name.len() => usize) -> ())
}

#[inline]
pub fn counter(name: &str, value: f64) {
    call!(counter(name.as_ptr() => *const u8, name.len() => usize, value => f64) -> ())
}
