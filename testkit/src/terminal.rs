//! A pseudo-terminal, for programs that ask a question only when a person could answer it.

use std::fs::File;
use std::io::{self, Write};
use std::thread::JoinHandle;

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

pub(crate) struct Terminal {
    keyboard: File,
    /// The program's side. The recording ends only after every copy of it is closed.
    device: File,
    recorder: JoinHandle<()>,
}

impl Terminal {
    /// Everything that the terminal shows is copied to `recording`.
    pub fn open(mut recording: File) -> io::Result<Self> {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        grantpt(&master)?;
        unlockpt(&master)?;

        let device_path = ptsname(&master, Vec::new())?;
        let device = rustix::fs::open(device_path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;

        let keyboard = File::from(master);
        let mut screen = keyboard.try_clone()?;
        let recorder = std::thread::spawn(move || {
            // Linux reports the end of a terminal's output as an error.
            let _ = io::copy(&mut screen, &mut recording);
        });
        Ok(Self { keyboard, device: device.into(), recorder })
    }

    /// A handle to give to a program as one of its streams.
    pub fn device(&self) -> File {
        self.device.try_clone().expect("the terminal can be shared")
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.keyboard, "{line}").expect("the terminal is open");
    }

    /// Waits until all output is in the recording. The program must have ended.
    pub fn close(self) {
        drop(self.device);
        self.recorder.join().expect("the recorder does not panic");
    }
}
