//! How many requests may be in flight. The number is halved when the server answers 429, and then grows slowly.

use std::sync::Mutex;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::util::locked;

/// With one, a single request that hangs would stop all others.
const SMALLEST: usize = 2;
/// Trying a larger window can cost a pause of a second or more, so this many windows must succeed first.
const WINDOWS_PER_STEP: usize = 10;

pub struct Window {
    largest: usize,
    permits: Semaphore,
    state: Mutex<State>,
}

struct State {
    size: usize,
    /// Permits that are in use, and are not handed out again.
    excess: usize,
    /// How often the window has shrunk.
    generation: u32,
    successes: usize,
}

pub struct Seat<'w> {
    window: &'w Window,
    permit: SemaphorePermit<'w>,
    generation: u32,
}

impl Window {
    pub fn new(largest: usize) -> Self {
        let state = State { size: largest, excess: 0, generation: 0, successes: 0 };
        Self { largest, permits: Semaphore::new(largest), state: Mutex::new(state) }
    }

    pub async fn enter(&self) -> Seat<'_> {
        loop {
            let permit = self.permits.acquire().await.expect("the semaphore is never closed");
            let mut state = locked(&self.state);
            if state.excess == 0 {
                return Seat { window: self, permit, generation: state.generation };
            }
            state.excess -= 1;
            permit.forget();
        }
    }
}

impl Seat<'_> {
    pub fn leave_served(self) {
        let mut state = locked(&self.window.state);
        state.successes += 1;
        if state.size < self.window.largest && state.successes >= state.size * WINDOWS_PER_STEP {
            state.size += 1;
            state.successes = 0;
            self.window.permits.add_permits(1);
        }
    }

    /// Requests that were sent together are rejected together, and count as one signal.
    pub fn leave_throttled(self) {
        let mut state = locked(&self.window.state);
        if state.generation == self.generation {
            let in_flight = (state.size + state.excess).saturating_sub(self.window.permits.available_permits());
            let size = (in_flight.min(state.size) / 2).max(SMALLEST);
            state.excess += state.size - size;
            *state = State { size, excess: state.excess, generation: state.generation + 1, successes: 0 };
        }
        drop(self.permit);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::{Seat, Window};

    fn fill(window: &Window) -> Vec<Seat<'_>> {
        std::iter::from_fn(|| window.enter().now_or_never()).collect()
    }

    #[test]
    fn a_burst_of_rejections_halves_it_once_and_successes_widen_it_again() {
        let window = Window::new(16);

        fill(&window).into_iter().for_each(Seat::leave_throttled);
        assert_eq!(fill(&window).len(), 8);

        for _ in 0..200 {
            fill(&window).into_iter().for_each(Seat::leave_served);
        }
        assert_eq!(fill(&window).len(), 16);
    }
}
