//! Turns a photo into a model's input: crop, reverse the channels, and write `f32` planes.
//!
//!     cargo run --release --example preprocess [PHOTO]

use std::hint::black_box;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use image::{DynamicImage, ImageReader, RgbImage};
use restride::prelude::*;
use restride::{Element, Plan, Tuning};

fn main() -> ExitCode {
    let image = match std::env::args_os().nth(1) {
        Some(path) => decode(Path::new(&path)),
        None => {
            Ok(RgbImage::from_fn(1920, 1080, |x, y| [x as u8, y as u8, (x ^ y) as u8].into())
                .into())
        }
    };
    match image.and_then(|image| preprocess(&image)) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!(
                "error: {}",
                format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ")
            );
            ExitCode::FAILURE
        }
    }
}

fn decode(path: &Path) -> Result<DynamicImage> {
    // The decoders' errors already print their causes.
    let read = || ImageReader::open(path)?.with_guessed_format()?.decode();
    read()
        .map_err(|error| anyhow::anyhow!("{error}"))
        .with_context(|| format!("cannot read {}", path.display()))
}

fn preprocess(image: &DynamicImage) -> Result<Tensor<f32>> {
    let shape =
        [image.height() as usize, image.width() as usize, image.color().channel_count().into()];
    println!(
        "{} × {} {:?}, on the {} tier\n",
        shape[1],
        shape[0],
        image.color(),
        Tuning::current().tier()
    );
    match (image.as_flat_samples_u8(), image.as_flat_samples_u16()) {
        (Some(bytes), _) => to_planes(bytes.samples, shape, u8::MAX),
        (_, Some(words)) => to_planes(words.samples, shape, u16::MAX),
        _ => anyhow::bail!("{:?} samples are not supported", image.color()),
    }
}

fn to_planes<T: Element + Into<f32>>(
    samples: &[T],
    shape: [usize; 3],
    white: T,
) -> Result<Tensor<f32>> {
    let [height, width, channels] = shape;
    let (top, left, colours) = (height / 16, width / 16, if channels >= 3 { 3 } else { 1 });
    let scale = 1.0 / white.into();

    // The view describes the whole job, and nothing has been copied yet. Alpha is left out.
    let crop = s![top..height - top, left..width - left, colours - 1..;-1];
    let planes = View::new(samples, shape)?.slice(crop)?.permute([2, 0, 1])?;
    let normalise = Conversion::affine(scale.into(), 0.0);
    let mut input: Tensor<f32> = planes.convert(&normalise)?;
    println!("{}\n", Plan::<T, f32>::convert(planes.layout(), input.layout(), &normalise)?);

    let (rows, columns) = (input.shape()[1], input.shape()[2]);
    let plain_loop = |out: &mut [f32]| {
        for (number, line) in out.chunks_exact_mut(columns).enumerate() {
            let (channel, y) = (colours - 1 - number / rows, top + number % rows);
            for (x, value) in line.iter_mut().enumerate() {
                *value = samples[(y * width + left + x) * channels + channel].into() * scale;
            }
        }
    };
    let mut expected = vec![0.0; input.len()];
    plain_loop(&mut expected);
    ensure!(
        input.view().as_slice() == Some(&expected[..]),
        "the result differs from a plain loop's"
    );
    println!("f32 planes of shape {:?} match a plain loop. On one thread:", input.shape());

    let floor = vec![1u8; input.len() * (size_of::<T>() + size_of::<f32>()) / 2];
    let (mut floor_out, mut out) = (floor.clone(), input.view_mut()?);
    let one_thread = Tuning::current().with_max_threads(1);
    let times = [
        ("restride", median(|| one_thread.scope(|| out.convert_from(&planes, &normalise)))),
        ("plain loop", median(|| plain_loop(black_box(&mut expected)))),
        ("memcpy", median(|| black_box(&mut floor_out).copy_from_slice(&floor))),
    ];
    for (name, time) in times {
        println!("  {name:10} {:8.3} ms", time.as_secs_f64() * 1e3);
    }
    Ok(input)
}

fn median<R>(mut run: impl FnMut() -> R) -> Duration {
    let mut times = [(); 15].map(|()| {
        let start = Instant::now();
        black_box(run());
        start.elapsed()
    });
    times.sort();
    times[times.len() / 2]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_colour_type_of_a_file_becomes_planes() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let red = DynamicImage::from(RgbImage::from_pixel(67, 35, [255, 0, 0].into()));
        let images: [(DynamicImage, &str, usize); 6] = [
            (red.clone(), "jpg", 3),
            (red.to_rgba8().into(), "png", 3),
            (red.to_rgb16().into(), "png", 3),
            (red.to_luma8().into(), "jpg", 1),
            (red.to_luma_alpha16().into(), "png", 1),
            (red.crop_imm(0, 0, 1, 1), "png", 3),
        ];
        for (image, extension, planes) in images {
            let path = folder.path().join("image").with_extension(extension);
            image.save(&path)?;
            let input = preprocess(&decode(&path)?)?;
            assert_eq!(input.shape()[0], planes);
            assert!(
                planes == 1 || input.view()[[0, 0, 0]] < 0.05 && input.view()[[2, 0, 0]] > 0.95
            );
        }
        Ok(())
    }

    #[test]
    fn missing_and_broken_files_are_errors() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("photo.png");
        assert!(decode(&path).is_err());
        std::fs::write(&path, b"\x89PNG\r\n\x1a\n")?;
        assert!(decode(&path).unwrap_err().to_string().contains("photo.png"));
        Ok(())
    }
}
