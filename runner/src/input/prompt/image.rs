//! Synthetic images. Each is a grid of random colours, which is quick to make and is never in a server's cache.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use loadline_shared::plan::ImageSize;
use png::{ColorType, Compression, Encoder, EncodingError, Filter};
use rand::Rng;

/// The number of cells along each side of the grid.
const CELLS_PER_SIDE: usize = 8;

/// A random PNG of the given size, as a `data:` URL.
pub fn image(size: ImageSize, rng: impl Rng) -> String {
    let png = encode(size, rng).expect("the size is valid, and memory can be written to");
    format!("data:image/png;base64,{}", BASE64.encode(png))
}

fn encode(ImageSize { width, height }: ImageSize, mut rng: impl Rng) -> Result<Vec<u8>, EncodingError> {
    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes, width, height);
    encoder.set_color(ColorType::Rgb);
    encoder.set_compression(Compression::Fastest);
    encoder.set_filter(Filter::Up);
    let mut writer = encoder.write_header()?;
    let (mut rows, width, height) = (writer.stream_writer()?, width as usize, height as usize);
    for band in 0..CELLS_PER_SIDE {
        let colours: [[u8; 3]; CELLS_PER_SIDE] = rng.random();
        let row: Vec<u8> = (0..width).flat_map(|x| colours[x * CELLS_PER_SIDE / width]).collect();
        (band * height / CELLS_PER_SIDE..(band + 1) * height / CELLS_PER_SIDE)
            .try_for_each(|_| rows.write_all(&row))?;
    }
    rows.finish()?;
    writer.finish()?;
    Ok(bytes)
}
