//! A range's entry and exit, in PTX. Each is one block, which the compiler can neither split nor
//! move memory accesses across.

use super::{Sums, Switch, SHARDS};
use core::arch::asm;

#[doc(hidden)]
pub struct Scope {
    sums: &'static Sums,
    on: u32,
    start: u64,
}

impl Scope {
    #[inline(always)]
    pub fn enter(switch: &'static Switch, sums: &'static Sums) -> Self {
        let (on, start);
        // SAFETY: statics are in global memory, and the switch is constant while a kernel runs.
        unsafe {
            asm!(
                "{{",
                ".reg .u64 address;",
                ".reg .pred wanted;",
                "cvta.to.global.u64 address, {switch};",
                "ld.global.nc.u32 {on}, [address];",
                "setp.ne.u32 wanted, {on}, 0;",
                "mov.u64 {start}, 0;",
                "@wanted mov.u64 {start}, %clock64;",
                "}}",
                switch = in(reg64) switch.0.get(),
                on = out(reg32) on,
                start = out(reg64) start,
                options(nostack),
            );
        }
        Self { sums, on, start }
    }
}

impl Drop for Scope {
    #[inline(always)]
    fn drop(&mut self) {
        if self.on == 0 {
            return;
        }
        // SAFETY: the adds are atomic, and within one of the shards.
        unsafe {
            asm!(
                "{{",
                ".reg .u64 cycles, shard, idle;",
                ".reg .u32 sm, lanes, lower;",
                ".reg .pred first, partial;",
                "mov.u64 cycles, %clock64;",
                "sub.u64 cycles, cycles, {start};",
                "activemask.b32 lanes;",
                "mov.u32 lower, %lanemask_lt;",
                "and.b32 lower, lower, lanes;",
                "setp.eq.u32 first, lower, 0;",
                "not.b32 lanes, lanes;",
                "setp.ne.and.u32 partial, lanes, 0, first;",
                "popc.b32 lanes, lanes;",
                "cvt.u64.u32 idle, lanes;",
                "mov.u32 sm, %smid;",
                "rem.u32 sm, sm, {count};",
                "cvta.to.global.u64 shard, {shards};",
                "mad.wide.u32 shard, sm, 128, shard;",
                "@first red.global.add.u64 [shard], 1;",
                "@first red.global.add.u64 [shard + 8], cycles;",
                "@partial red.global.add.u64 [shard + 16], idle;",
                "}}",
                start = in(reg64) self.start,
                shards = in(reg64) self.sums.shards.get(),
                count = const SHARDS,
                options(nostack),
            );
        }
    }
}
