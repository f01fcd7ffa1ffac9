use core::future::Future;
use core::pin::Pin;
use core::task::{Context, Poll};

/// Gives futures a range.
pub trait InRange: Future + Sized {
    /// Opens a range for each poll, on the thread that polls. So the future's GPU work has that
    /// name wherever it runs, and what other tasks launch while it waits does not.
    ///
    /// ```
    /// use gpud::InRange;
    ///
    /// fn spawn(_: impl std::future::Future + Send + 'static) {}
    /// async fn serve(_id: u32) {}
    ///
    /// spawn(serve(1).in_range("request"));
    /// spawn(serve(2).in_range(format!("request {}", 2)));
    /// ```
    fn in_range<N: AsRef<str>>(self, name: N) -> Ranged<Self, N> {
        Ranged { future: self, name }
    }
}

impl<F: Future> InRange for F {}

/// The future that [`InRange::in_range`] returns.
#[must_use = "a future does nothing until it is polled"]
#[derive(Debug)]
pub struct Ranged<F, N> {
    future: F,
    name: N,
}

impl<F: Future, N: AsRef<str>> Future for Ranged<F, N> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        let _range = crate::Range::new(&self.name);
        // SAFETY: `future` is never moved out, there is no `Drop`, and this is `Unpin` only if it is.
        unsafe { self.map_unchecked_mut(|ranged| &mut ranged.future) }.poll(context)
    }
}
