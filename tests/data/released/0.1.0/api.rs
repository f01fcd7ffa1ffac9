//! Uses all that the crate promises, each with its type. It is only compiled. A release keeps its
//! copy, which every later crate must compile too.

use gpud::{Error, InRange, Name, Options, Range, Ranged};
use std::fmt::Debug;
use std::future::{ready, Future, Ready};
use std::time::Duration;

fn takes_a_name(name: impl Name + Copy) {
    let _: Range = Range::new(name);
    let _: u8 = gpud::scope(name, || 1);
    let (): () = gpud::mark(name);
    let (): () = gpud::counter(name, 1f64);
    gpud::counter(name, 1f32);
}

fn takes_text(text: impl AsRef<str>) {
    gpud::mark(&text);
    gpud::mark(text);
}

fn is_plain<T: Copy + Debug + Send + Sync + 'static>(_: T) {}

fn is_error(_: impl std::error::Error + Eq) {}

fn is_future(_: impl Future<Output = u8> + Debug + Send + Unpin) {}

fn main() {
    takes_a_name("text");
    takes_text(String::new());
    gpud::scope(gpud::name!("{}", 1), || ());
    let range: Range = gpud::range!("{}", 1);
    gpud::mark!("{range:?}");
    let _: fn() -> bool = gpud::is_recording;

    let ranged: Ranged<Ready<u8>, &str> = ready(1).in_range("text");
    is_future(ranged);
    is_future(ready(1).in_range(String::new()));

    let _: [fn(Options, bool) -> Options; 6] = [
        Options::all_api_calls,
        Options::profiler_range,
        Options::arguments,
        Options::wait_when_full,
        Options::whole_graphs,
        Options::stacks,
    ];
    let _: fn(Options, u32) -> Options = Options::stack_interval;
    let _: fn(Options, Duration) -> Options = Options::duration;
    is_plain(Options::default());
    let _: fn(Options) -> Result<(), Error> = gpud::start;
    let _: fn() -> Result<(), Error> = gpud::stop;
    is_plain([Error::NoLibrary, Error::NoDaemon]);
    is_plain([Error::InSession, Error::NoSession]);
    is_error(Error::Errno(1i32));

    gpud::device_range!("text");
    let _: fn() = gpud::device::pmevent::<15u8>;
}
