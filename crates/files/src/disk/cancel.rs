//! Stopping a long read or write.

use std::fmt;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(50);

/// Asks the caller whether to stop, about every 50 ms of a read or a write, on the calling thread.
///
/// Work that is stopped gives an [`Error::File`](restride_tensor::Error::File) whose cause is
/// [`Interrupted`](ErrorKind::Interrupted).
pub struct Cancel<'a> {
    should_stop: Option<&'a mut dyn FnMut() -> bool>,
    last_asked: Instant,
}

impl<'a> Cancel<'a> {
    /// Stops the work once `should_stop` returns true.
    ///
    /// ```
    /// use restride_files::safetensors::{Cancel, Reader};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// # let mut saved = restride_files::safetensors::Writer::new();
    /// # saved.insert("w", restride_files::tensor::view::View::new(&[1, 2], [2])?, "float32".parse()?);
    /// # saved.save(&path)?;
    /// let mut is_interrupted = || false;
    /// let all = Reader::open(&path)?.read_many(&["w"], 2, &mut Cancel::when(&mut is_interrupted))?;
    /// assert_eq!(all.len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn when(should_stop: &'a mut dyn FnMut() -> bool) -> Self {
        Self { should_stop: Some(should_stop), last_asked: Instant::now() }
    }

    /// Lets the work run to its end.
    pub fn never() -> Self {
        Self { should_stop: None, last_asked: Instant::now() }
    }

    pub(crate) fn is_possible(&self) -> bool {
        self.should_stop.is_some()
    }

    /// Asks, unless it did so lately. Asking can be slow: Python has to wait for the GIL.
    pub(crate) fn poll(&mut self) -> io::Result<()> {
        if self.last_asked.elapsed() < INTERVAL { Ok(()) } else { self.ask() }
    }

    pub(crate) fn ask(&mut self) -> io::Result<()> {
        let stops = self.should_stop.as_mut().is_some_and(|should_stop| should_stop());
        self.last_asked = Instant::now();
        if stops { Err(io::Error::new(ErrorKind::Interrupted, "cancelled")) } else { Ok(()) }
    }
}

impl fmt::Debug for Cancel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cancel").finish_non_exhaustive()
    }
}
