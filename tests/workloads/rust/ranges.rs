//! Uses the crate on the host, for tests/languages. It runs on the stand-in for the driver.
//! Each input line names what to do.

use gpud::InRange;
use std::ffi::{c_char, c_int, c_void, CStr};
use std::future::{poll_fn, Future};
use std::pin::Pin;
use std::ptr::null;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use std::{fmt, panic, thread};

#[link(name = "libcuda.so.1", modifiers = "+verbatim")]
extern "C" {
    fn cuInit(flags: u32) -> c_int;
    fn cuCtxSynchronize() -> c_int;
    #[rustfmt::skip]
    fn cuLaunchKernel(
        name: *const c_char,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
        stream: *const c_void,
        duration_ns: &&i64,
        extra: *const c_void,
    ) -> c_int;
}

fn launch(name: &'static CStr) {
    let result = unsafe { cuLaunchKernel(name.as_ptr(), 1, 1, 1, 1, 1, 1, 0, null(), &&1, null()) };
    assert_eq!(result, 0);
}

fn guards() {
    let number = 7;
    let _step = gpud::range!("step {number}");
    gpud::scope(String::from("inner ü"), || launch(c"in_inner"));
    let first = gpud::range!("first");
    let second = gpud::range!("second");
    drop(first);
    launch(c"in_second");
    drop(second);
    let _ = panic::catch_unwind(|| gpud::scope("unwound", || panic::resume_unwind(Box::new(()))));
    launch(c"in_step");
    gpud::mark!("checkpoint {}", number + 1);
    gpud::counter("loss", 0.25f32);
}

/// More than fit, dropped in the order of their making.
fn many() {
    let mut guards: Vec<_> = (0..1100).map(|_| gpud::range!("many")).collect();
    guards.drain(..1050);
    launch(c"in_lost");
    drop(gpud::range!("meanwhile"));
    drop(guards);
    launch(c"in_none");
}

fn names() {
    gpud::mark("");
    gpud::mark(&"cut here"[..3]);
    gpud::mark!("x{}{}", "ü".repeat(300), 'y');
    gpud::mark("x".repeat(600));
}

async fn launch_thrice(name: &'static CStr) {
    for _ in 0..3 {
        launch(name);
        let mut ready = false;
        poll_fn(|_| match std::mem::replace(&mut ready, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;
    }
}

/// The tasks take turns, and each turn is on another thread.
fn tasks() {
    let mut tasks: Vec<Pin<Box<dyn Future<Output = ()> + Send>>> = vec![
        Box::pin(launch_thrice(c"in_a").in_range("a")),
        Box::pin(launch_thrice(c"in_none")),
        Box::pin(
            launch_thrice(c"in_b")
                .in_range("b")
                .in_range("outer".to_owned()),
        ),
    ];
    let pending = |task: &mut Pin<Box<dyn Future<Output = ()> + Send>>| {
        let mut context = Context::from_waker(Waker::noop());
        task.as_mut().poll(&mut context).is_pending()
    };
    while !tasks.is_empty() {
        thread::scope(|scope| drop(scope.spawn(|| tasks.retain_mut(pending))));
    }
}

/// They race to find the library, if these are the process's first ranges.
fn threads() {
    thread::scope(|scope| {
        for number in 0..8 {
            scope.spawn(move || (0..100).for_each(|_| drop(gpud::range!("thread {number}"))));
        }
    });
}

struct NeverFormatted;

impl fmt::Display for NeverFormatted {
    fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result {
        panic!("a name was formatted outside a session")
    }
}

fn nanoseconds_a_range() -> f64 {
    const RANGES: u32 = 100_000;
    let start = Instant::now();
    (0..RANGES).for_each(|_| drop(gpud::range!("timed")));
    start.elapsed().as_secs_f64() * 1e9 / f64::from(RANGES)
}

fn main() {
    assert_eq!(unsafe { cuInit(0) }, 0);
    println!("ready");
    let mut held = Vec::new();
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let mut answer = "done".to_owned();
        let options = gpud::Options::default()
            .all_api_calls(true)
            .duration(Duration::from_secs(600));
        match line.split_once(' ').unwrap_or((&line, "")) {
            ("guards", _) => guards(),
            ("many", _) => many(),
            ("names", _) => names(),
            ("tasks", _) => tasks(),
            ("threads", _) => threads(),
            ("hold", name) => held.push(gpud::Range::new(name)),
            ("drop_oldest", _) => drop(held.remove(0)),
            ("unformatted", _) => drop(gpud::range!("{NeverFormatted}")),
            ("recording", _) => answer = gpud::is_recording().to_string(),
            ("start", _) => answer = format!("{:?}", gpud::start(options)),
            ("stop", _) => answer = format!("{:?}", gpud::stop()),
            ("time", _) => answer = format!("{:.1}", nanoseconds_a_range()),
            _ => panic!("{line} is no command"),
        }
        assert_eq!(unsafe { cuCtxSynchronize() }, 0);
        println!("{answer}");
    }
}
