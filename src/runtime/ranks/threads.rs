//! Ranks that are threads, one for each device of a process.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::{Communicator, Ranks};
use crate::support::error::{Error, Result};
use crate::support::lock;

pub(crate) struct Channels {
    rank: usize,
    senders: Vec<SyncSender<Vec<u8>>>,
    receivers: Mutex<Vec<Receiver<Vec<u8>>>>,
}

impl Channels {
    /// One for each rank. Dropping it makes those that wait for it fail.
    pub fn between(size: usize) -> Vec<Self> {
        let mut senders = vec![Vec::new(); size];
        let mut receiver = |from: usize| {
            let (sender, receiver) = sync_channel(1);
            senders[from].push(sender);
            receiver
        };
        let receivers: Vec<Vec<_>> = (0..size).map(|_| (0..size).map(&mut receiver).collect()).collect();
        let ends = senders.into_iter().zip(receivers).enumerate();
        ends.map(|(rank, (senders, receivers))| Self { rank, senders, receivers: Mutex::new(receivers) })
            .collect()
    }
}

impl Ranks {
    pub(crate) fn of_thread(channels: Channels) -> Self {
        Self::over(Box::new(channels))
    }
}

impl Communicator for Channels {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.senders.len()
    }

    fn exchange(&self, peer: usize, outgoing: &[u8], incoming: &mut [u8]) -> Result<()> {
        let gone = || Error::Device("a thread that drives one of the devices has ended".to_owned());
        if !outgoing.is_empty() {
            self.senders[peer].send(outgoing.to_vec()).map_err(|_| gone())?;
        }
        if !incoming.is_empty() {
            let message = lock(&self.receivers)[peer].recv().ok().filter(|it| it.len() == incoming.len());
            incoming.copy_from_slice(&message.ok_or_else(gone)?);
        }
        Ok(())
    }
}
