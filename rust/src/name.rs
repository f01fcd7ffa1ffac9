use core::fmt::{self, Write};

/// A formatted name is cut here. It is on the stack, which may be small.
const FORMATTED_BYTES: usize = 512;

/// Anything that is `AsRef<str>`, or what [`name!`](crate::name!) gives. It is sealed:
///
/// ```compile_fail,E0277
/// struct Own;
/// impl gpud::Name for Own {}
/// ```
pub trait Name: Sealed {}

impl<T: Sealed> Name for T {}

/// No other crate can name it.
pub trait Sealed {
    /// Lends the text to `receiver`.
    fn with_str<R>(&self, receiver: impl FnOnce(&str) -> R) -> R;
}

impl<T: AsRef<str>> Sealed for T {
    #[inline]
    fn with_str<R>(&self, receiver: impl FnOnce(&str) -> R) -> R {
        receiver(self.as_ref())
    }
}

/// `Arguments` itself cannot be a name beside every `AsRef<str>`, since it may become one.
#[doc(hidden)]
pub struct Formatted<'a>(pub fmt::Arguments<'a>);

impl Sealed for Formatted<'_> {
    #[inline]
    fn with_str<R>(&self, receiver: impl FnOnce(&str) -> R) -> R {
        match self.0.as_str() {
            Some(text) => receiver(text),
            None => with_formatted(self.0, receiver),
        }
    }
}

/// Not inlined, so that the buffer is in no frame of the application's.
#[inline(never)]
fn with_formatted<R>(arguments: fmt::Arguments, receiver: impl FnOnce(&str) -> R) -> R {
    let mut buffer = Buffer {
        bytes: [0; FORMATTED_BYTES],
        length: 0,
    };
    // After a failure, what was written by then is the best name that there is.
    let _ = buffer.write_fmt(arguments);
    // SAFETY: `write_str` copies only whole characters.
    receiver(unsafe { core::str::from_utf8_unchecked(&buffer.bytes[..buffer.length]) })
}

struct Buffer {
    bytes: [u8; FORMATTED_BYTES],
    length: usize,
}

impl Write for Buffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = &mut self.bytes[self.length..];
        let mut kept = text.len().min(room.len());
        while !text.is_char_boundary(kept) {
            kept -= 1;
        }
        room[..kept].copy_from_slice(&text.as_bytes()[..kept]);
        self.length += kept;
        (kept == text.len()).then_some(()).ok_or(fmt::Error)
    }
}
