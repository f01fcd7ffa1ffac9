//! Runs kernel.rs through the driver, as Rust-CUDA's programs do, and checks its results.
//!
//!     rust_launcher FILE.ptx
//!
//! It launches 5 times in each of the ranges "step 0" and "step 1", with 100 blocks of 64 threads.

use std::ffi::{c_char, c_int, c_void, CString};
use std::ptr::{from_ref, null, null_mut};

const BLOCKS: u32 = 100;
const THREADS: u32 = 64;
const ROUNDS: u64 = 1000;
const RTLD_NOW: c_int = 2;

type Handle = *mut c_void;

extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> Handle;
    fn dlsym(library: Handle, name: *const c_char) -> Handle;
}

/// Calls a function of the driver, whose parameters' types are those of the arguments.
macro_rules! cuda {
    ($name:literal $(, $argument:expr => $type:ty)*) => {{
        let driver = dlopen(c"libcuda.so.1".as_ptr(), RTLD_NOW);
        let function = dlsym(driver, $name.as_ptr());
        assert!(!driver.is_null() && !function.is_null(), "there is no {:?}", $name);
        let function = std::mem::transmute::<Handle, extern "C" fn($($type),*) -> c_int>(function);
        assert_eq!(function($($argument),*), 0, "{:?}", $name);
    }};
}

fn expected(index: u32) -> u32 {
    let value = (0..5 * ROUNDS).fold(index, |value, _| {
        (value ^ (value >> 13)).wrapping_mul(2654435761)
    });
    if index % 32 < 8 {
        !value
    } else {
        value
    }
}

unsafe fn load(path: &CString) -> Handle {
    let (mut context, mut module, mut kernel) = (null_mut(), null_mut(), null_mut());
    cuda!(c"cuInit", 0 => u32);
    cuda!(c"cuDevicePrimaryCtxRetain", &mut context => &mut Handle, 0 => c_int);
    cuda!(c"cuCtxSetCurrent", context => Handle);
    cuda!(c"cuModuleLoad", &mut module => &mut Handle, path.as_ptr() => *const c_char);
    cuda!(c"cuModuleGetFunction", &mut kernel => &mut Handle, module => Handle,
          c"rust_kernel".as_ptr() => *const c_char);
    kernel
}

unsafe fn launch(kernel: Handle, out: u64) {
    let parameters = [from_ref(&ROUNDS), from_ref(&out)];
    cuda!(c"cuLaunchKernel", kernel => Handle, BLOCKS => u32, 1 => u32, 1 => u32,
          THREADS => u32, 1 => u32, 1 => u32, 0 => u32, null_mut() => Handle,
          parameters.as_ptr() => *const *const u64, null() => *const Handle);
}

fn main() {
    let path = CString::new(std::env::args().nth(1).expect("a PTX file")).unwrap();
    let mut results = vec![0u32; (BLOCKS * THREADS) as usize];
    let bytes = size_of_val(&results[..]);
    let mut out = 0;
    unsafe {
        let kernel = gpud::scope("load", || load(&path));
        cuda!(c"cuMemAlloc_v2", &mut out => &mut u64, bytes => usize);
        for step in 0..2 {
            let _step = gpud::range!("step {step}");
            (0..5).for_each(|_| launch(kernel, out));
            cuda!(c"cuCtxSynchronize");
        }
        let _fetch = gpud::range!("fetch");
        cuda!(c"cuMemcpyDtoH_v2", results.as_mut_ptr() => *mut u32, out => u64, bytes => usize);
    }
    assert!((0..)
        .zip(results)
        .all(|(index, got)| got == expected(index)));
    println!("all results were right");
}
