//! Turns a photo into a model's input: turn it upright, crop, reverse the channels, and write `f32`
//! planes, in one pass.
//!
//!     cargo run --release --example preprocess [PHOTO]

use std::hint::black_box;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageReader, RgbImage};
use restride::prelude::*;
use restride::{Element, Plan, Tuning};

fn main() -> ExitCode {
    let image = match std::env::args_os().nth(1) {
        Some(path) => decode(Path::new(&path)),
        None => {
            let image =
                RgbImage::from_fn(1920, 1080, |x, y| [x as u8, y as u8, (x ^ y) as u8].into());
            Ok((image.into(), Orientation::NoTransforms))
        }
    };
    match image.and_then(|photo| preprocess(&photo)) {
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

/// Pixels as they are stored, and how the camera was held.
type Photo = (DynamicImage, Orientation);

fn decode(path: &Path) -> Result<Photo> {
    // The decoders' errors already print their causes.
    let read = || -> image::ImageResult<_> {
        let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
        image::Limits::default().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        Ok((DynamicImage::from_decoder(decoder)?, orientation))
    };
    read()
        .map_err(|error| anyhow::anyhow!("{error}"))
        .with_context(|| format!("cannot read {}", path.display()))
}

fn preprocess((image, orientation): &Photo) -> Result<Tensor<f32>> {
    let shape =
        [image.height() as usize, image.width() as usize, image.color().channel_count().into()];
    println!(
        "{} × {} {:?}, on the {} tier\n",
        shape[1],
        shape[0],
        image.color(),
        Tuning::current().tier()
    );
    match (image.as_flat_samples_u8(), image.as_flat_samples_u16(), image.as_flat_samples_f32()) {
        (Some(bytes), ..) => to_planes(bytes.samples, shape, *orientation, u8::MAX),
        (_, Some(words), _) => to_planes(words.samples, shape, *orientation, u16::MAX),
        (.., Some(floats)) => to_planes(floats.samples, shape, *orientation, 1.0),
        _ => anyhow::bail!("{:?} samples are not supported", image.color()),
    }
}

/// The view of stored rows, columns and channels in which the photo is upright.
fn upright<T>(stored: View<'_, T>, orientation: Orientation) -> Result<View<'_, T>> {
    let (turns, flips): (bool, &[usize]) = match orientation {
        Orientation::NoTransforms => (false, &[]),
        Orientation::FlipVertical => (false, &[0]),
        Orientation::FlipHorizontal => (false, &[1]),
        Orientation::Rotate180 => (false, &[0, 1]),
        Orientation::Rotate90FlipH => (true, &[]),
        Orientation::Rotate270 => (true, &[0]),
        Orientation::Rotate90 => (true, &[1]),
        Orientation::Rotate270FlipH => (true, &[0, 1]),
    };
    let turned = if turns { stored.swap_axes(0, 1)? } else { stored };
    Ok(flips.iter().try_fold(turned, |view, &axis| view.flip(axis))?)
}

fn to_planes<T: Element + Into<f32>>(
    samples: &[T],
    shape: [usize; 3],
    orientation: Orientation,
    white: T,
) -> Result<Tensor<f32>> {
    let photo = upright(View::new(samples, shape)?, orientation)?;
    let [height, width, channels] = photo.shape().try_into()?;
    let origin = photo.layout().offset();
    let [down, across, _] = photo.strides().try_into()?;
    let top = height / 16;
    let left = width / 16;
    let colours = if channels >= 3 { 3 } else { 1 };
    let scale = 1.0 / white.into();

    // The view describes the whole job, and nothing has been copied yet. Alpha is left out.
    let crop = s![top..height - top, left..width - left, colours - 1..;-1];
    let planes = photo.slice(crop)?.permute([2, 0, 1])?;
    let normalise = Conversion::affine(scale, 0.0);
    let mut input: Tensor<f32> = planes.convert(&normalise)?;
    println!("{}\n", Plan::<T, f32>::convert(planes.layout(), input.layout(), &normalise)?);

    let rows = input.shape()[1];
    let columns = input.shape()[2];
    let plain_loop = |out: &mut [f32]| {
        for (number, line) in out.chunks_exact_mut(columns).enumerate() {
            let channel = colours - 1 - number / rows;
            let y = top + number % rows;
            for (x, value) in line.iter_mut().enumerate() {
                let pixel = y as isize * down + (left + x) as isize * across;
                *value = samples[origin.wrapping_add_signed(pixel) + channel].into() * scale;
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
    let mut floor_out = floor.clone();
    let mut out = input.view_mut()?;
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
        let images: [(DynamicImage, &str, usize); 11] = [
            (red.clone(), "webp", 3),
            (red.clone(), "tiff", 3),
            (red.to_rgb32f().into(), "tiff", 3),
            (red.clone(), "bmp", 3),
            (red.clone(), "gif", 3),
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
    fn a_photo_is_turned_as_its_exif_says() -> Result<()> {
        use image::ImageEncoder;
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("photo.png");
        let stored = RgbImage::from_fn(37, 20, |x, y| [x as u8, y as u8, 7].into());
        for code in 1..=8 {
            let mut encoder = image::codecs::png::PngEncoder::new(std::fs::File::create(&path)?);
            let exif = [
                b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0",
                &[code, 0, 0, 0, 0, 0, 0, 0][..],
            ];
            encoder.set_exif_metadata(exif.concat())?;
            stored.write_with_encoder(encoder)?;

            let mut turned = DynamicImage::from(stored.clone());
            turned.apply_orientation(Orientation::from_exif(code).unwrap());
            let expected = preprocess(&(turned, Orientation::NoTransforms))?;
            let actual = preprocess(&decode(&path)?)?;
            assert_eq!((actual.shape(), actual.to_vec()?), (expected.shape(), expected.to_vec()?));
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
