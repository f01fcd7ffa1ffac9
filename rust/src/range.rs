use crate::{hooks, Name};
use core::marker::PhantomData;

/// A range on this thread, until it is dropped. GPU work belongs to the latest that is open on the
/// thread that launches it. Ranges may be dropped in any order, and each ends its own.
///
/// It cannot leave its thread:
///
/// ```compile_fail,E0277
/// let range = gpud::range!("step");
/// std::thread::spawn(move || drop(range));
/// ```
///
/// So it cannot be held across `.await` in a future that may change threads:
///
/// ```compile_fail
/// fn spawn(_: impl std::future::Future + Send) {}
/// spawn(async {
///     let _range = gpud::range!("request");
///     std::future::ready(()).await;
/// });
/// ```
///
/// In a future that is not `Send` the compiler allows that, and the range then takes in whatever
/// else the thread runs meanwhile. Use [`in_range`](crate::InRange::in_range) there too.
#[must_use = "a range ends when it is dropped: write `let _range = ...`"]
#[derive(Debug)]
pub struct Range {
    /// 0 if the range is not in a trace.
    token: usize,
    on_one_thread: PhantomData<*const ()>,
}

impl Range {
    /// Opens a range.
    #[inline]
    pub fn new(name: impl Name) -> Self {
        let token = if hooks::is_recording() {
            name.with_str(hooks::open)
        } else {
            0
        };
        Self {
            token,
            on_one_thread: PhantomData,
        }
    }
}

impl Drop for Range {
    #[inline]
    fn drop(&mut self) {
        if self.token != 0 {
            hooks::close(self.token);
        }
    }
}

/// Runs `body` in a range. No `.await` can come between its start and its end.
#[inline]
pub fn scope<R>(name: impl Name, body: impl FnOnce() -> R) -> R {
    let _range = Range::new(name);
    body()
}
