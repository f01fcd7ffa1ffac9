//! A kernel for nvptx64 whose ranges and events can be counted on paper. launcher.rs runs it.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};
use gpud::device::pmevent;

/// A chain of dependent instructions. launcher.rs has the same.
#[inline(always)]
fn scramble(value: u32, rounds: u32) -> u32 {
    (0..rounds).fold(value, |value, _| {
        (value ^ (value >> 13)).wrapping_mul(2654435761)
    })
}

#[inline(never)]
fn called(value: u32, rounds: u32) -> u32 {
    gpud::device_range!("called");
    scramble(value, rounds)
}

/// Each warp is 4 times in "round", once in "called", and with 8 lanes once in "quarter ¼".
///
/// # Safety
///
/// `out` has a place for each thread.
#[no_mangle]
pub unsafe extern "ptx-kernel" fn rust_kernel(rounds: u64, out: *mut u32) {
    let index = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
    let rounds = rounds as u32;
    let mut value = index as u32;
    for _ in 0..4 {
        gpud::device_range!("round");
        pmevent::<3>();
        value = scramble(value, rounds);
    }
    value = called(value, rounds);
    if index % 32 >= 8 {
        *out.add(index) = value;
        return;
    }
    gpud::device_range!("quarter ¼");
    pmevent::<15>();
    *out.add(index) = !value;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { core::arch::nvptx::trap() }
}
