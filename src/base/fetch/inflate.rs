//! Inflates on a thread of its own, so that writing files does not hold it up.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::mpsc::{self, Receiver};
use std::thread::Scope;

const BLOCK: usize = 1 << 20;
const BLOCKS_AHEAD: usize = 16;

#[derive(Clone, Copy)]
pub enum Packing {
    Gzip,
    Xz,
}

pub struct Inflater {
    blocks: Receiver<io::Result<Vec<u8>>>,
    spent: mpsc::Sender<Vec<u8>>,
    block: io::Cursor<Vec<u8>>,
}

impl Inflater {
    pub fn spawn<'scope>(
        scope: &'scope Scope<'scope, '_>,
        packed: impl Read + Send + 'scope,
        packing: Packing,
    ) -> Self {
        let (filled, blocks) = mpsc::sync_channel(BLOCKS_AHEAD);
        let (spent, reusable) = mpsc::channel::<Vec<u8>>();
        scope.spawn(move || {
            let packed = BufReader::with_capacity(BLOCK / 2, packed);
            let mut decoder: Box<dyn Read> = match packing {
                Packing::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
                Packing::Xz => Box::new(lzma_rust2::XzReader::new(packed, true)),
            };
            loop {
                let mut block = reusable.try_recv().unwrap_or_default();
                block.resize(BLOCK, 0);
                let read = decoder.read(&mut block);
                let goes_on = matches!(read, Ok(1..));
                if let Ok(count) = read {
                    block.truncate(count);
                }
                let block = read.and(Ok(block));
                if filled.send(block).is_err() || !goes_on {
                    break;
                }
            }
        });
        Self {
            blocks,
            spent,
            block: io::Cursor::default(),
        }
    }
}

impl Read for Inflater {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.fill_buf()?.is_empty()
            && let Ok(next) = self.blocks.recv()
        {
            let spent = std::mem::replace(&mut self.block, io::Cursor::new(next?));
            // Hand the buffer back for reuse. That fails after the last block, when the thread has ended.
            let _ = self.spent.send(spent.into_inner());
        }
        self.block.read(buffer)
    }
}
