//! Messages of one line each, as MCP sends them over standard input and output.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// None at the end of the input. A line over the limit is skipped, and is none in its turn.
pub async fn read_line(
    input: &mut (impl AsyncBufRead + Unpin),
    limit: usize,
) -> io::Result<Option<Option<Vec<u8>>>> {
    let (mut line, mut fits) = (Vec::new(), true);
    while (&mut *input).take(limit as u64 + 1).read_until(b'\n', &mut line).await? > limit
        && !line.ends_with(b"\n")
    {
        line.clear();
        fits = false;
    }
    if line.is_empty() && fits {
        return Ok(None);
    }
    line.truncate(line.trim_ascii_end().len());
    // Python ends a line at a CR too, and could find a second message inside this one.
    line.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b' ');
    Ok(Some(fits.then_some(line)))
}

pub async fn write_line(output: &mut (impl AsyncWrite + Unpin), line: &[u8]) -> io::Result<()> {
    output.write_all(&[line, b"\n"].concat()).await?;
    output.flush().await
}
