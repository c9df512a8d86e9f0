//! Chooses what stays when a page would be too long.

use crate::report::counted;

/// GitHub's limit for a comment, in characters. No text has more of them than bytes, so bytes are counted.
pub const LIMIT: usize = 65_536;

/// How many bytes are kept free for the note on what was cut.
const NOTE: usize = 1_000;

/// How many bytes each rank gets before any gets more, so that no flood of findings pushes out the rest.
const SHARE: usize = 6_000;

/// How much a block matters. Earlier ranks are kept first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    NotChecked,
    Simulated,
    Notice,
    Failure,
    Warning,
    Matrix,
    Setting,
    Detail,
}

impl Rank {
    /// Each rank, with the noun by which the note counts its blocks.
    const ALL: [(Self, &str); 8] = [
        (Self::NotChecked, "unchecked item"),
        (Self::Simulated, "simulated part"),
        (Self::Notice, "summary line"),
        (Self::Failure, "failure"),
        (Self::Warning, "warning"),
        (Self::Matrix, "matrix row"),
        (Self::Setting, "not-run or program line"),
        (Self::Detail, "other detail"),
    ];
}

/// A part that stays or goes as a whole. A heading is shown once over the blocks in a row that have it.
pub struct Block {
    pub rank: Rank,
    pub heading: String,
    pub text: String,
}

/// What opens and what closes the blocks under a [`folded`] heading.
const FOLD: &str = "\n<details><summary>";
const FOLD_END: &str = "\n</details>\n";

/// A heading under which the blocks stay hidden until the reader opens them. `title` must be driftsim's own words.
pub fn folded(title: &str) -> String {
    format!("{FOLD}{title}</summary>\n\n")
}

impl Block {
    /// The text that follows the last block with this heading.
    fn closing(&self) -> &'static str {
        if self.heading.starts_with(FOLD) { FOLD_END } else { "" }
    }
}

/// Writes a page: `head`, the blocks that fit in their order, a note on those that do not, and then the blocks from
/// `ending` on.
pub fn fit(head: String, blocks: &[Block], ending: usize) -> String {
    let mut kept = vec![false; blocks.len()];
    let mut groups = Vec::new();
    for (group, same) in blocks.chunk_by(|a, b| a.heading == b.heading).enumerate() {
        groups.extend(same.iter().map(|_| group));
    }
    let mut headed = vec![false; blocks.len()];
    let mut room = LIMIT.saturating_sub(head.len() + NOTE);
    for allowance in [SHARE, LIMIT] {
        for (rank, _) in Rank::ALL {
            let mut left = allowance;
            for (index, block) in blocks.iter().enumerate().filter(|(_, block)| block.rank == rank) {
                let frame = if headed[groups[index]] { 0 } else { block.heading.len() + block.closing().len() };
                let size = block.text.len() + frame;
                if !kept[index] && size <= left.min(room) {
                    kept[index] = true;
                    headed[groups[index]] = true;
                    left -= size;
                    room -= size;
                }
            }
        }
    }
    let mut page = head;
    let mut last = None;
    let mut closing = "";
    for (index, block) in blocks.iter().enumerate() {
        if index == ending {
            page += std::mem::take(&mut closing);
            page += &note(blocks, &kept);
        }
        if kept[index] {
            if last.replace(groups[index]) != Some(groups[index]) {
                page += std::mem::replace(&mut closing, block.closing());
                page += &block.heading;
            }
            page += &block.text;
        }
    }
    page + closing
}

/// Counts the blocks that were cut. Empty if none was.
fn note(blocks: &[Block], kept: &[bool]) -> String {
    let cut = |(rank, noun): (Rank, &str)| {
        let count = blocks.iter().zip(kept).filter(|(block, kept)| block.rank == rank && !**kept).count();
        (count > 0).then(|| counted(count, noun))
    };
    match Rank::ALL.into_iter().filter_map(cut).collect::<Vec<_>>().join(", ") {
        cut if cut.is_empty() => cut,
        cut => format!("\n> **Cut to fit 65,536 characters:** {cut}. The HTML and JSON reports have everything.\n"),
    }
}
