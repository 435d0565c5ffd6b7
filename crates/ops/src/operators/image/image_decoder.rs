//! ImageDecoder.
//!
//! A damaged stream gives an empty image, as the standard says. One that may be sound, but uses a
//! feature that the decoder lacks, is an error.

use std::io::Cursor;

use hayro_jpeg2000::{ColorSpace, DecodeSettings, DecoderContext};
use image::{ImageDecoder as _, ImageError, ImageFormat, ImageReader};
use libjpeg_turbo_rs::{JpegError, PixelFormat};
use onnxsmith_ambient::limits::TENSOR_BYTES;

use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Channels {
    Rgb,
    Bgr,
    Grey,
}

const CHANNELS: &[(&str, Channels)] =
    &[("RGB", Channels::Rgb), ("BGR", Channels::Bgr), ("Grayscale", Channels::Grey)];

/// The operand is the bytes of a file. The result is `[height, width, channels]`.
#[derive(Clone, Copy, Debug)]
pub struct ImageDecoder {
    pub channels: Channels,
}

/// The default is the empty image.
#[derive(Default)]
struct Picture {
    height: usize,
    width: usize,
    rgb: Vec<u8>,
}

/// A stream, and the most bytes that decoding it may take.
struct Encoded<'a> {
    bytes: &'a [u8],
    limit: usize,
}

impl Encoded<'_> {
    fn decode(&self) -> Result<Picture> {
        use ImageFormat::*;
        match (self.bytes, image::guess_format(self.bytes)) {
            ([0, 0, 0, 12, b'j', b'P', ..] | [0xff, 0x4f, 0xff, 0x51, ..], _) => self.jpeg_2000(),
            (_, Ok(Jpeg)) => self.jpeg(),
            (_, Ok(format @ (Bmp | Png | Pnm | Tiff | WebP))) => self.other(format),
            _ => Ok(Picture::default()),
        }
    }

    fn check_size(&self, height: u32, width: u32) -> Result<()> {
        /// Four channels in single precision.
        const PIXEL_BYTES: usize = 16;
        let fits = u64::from(height) * u64::from(width) <= (self.limit / PIXEL_BYTES) as u64;
        ensure!(
            fits,
            Unsupported,
            "an image of {width} by {height} pixels is too large for {}",
            TENSOR_BYTES.at(self.limit)
        );
        Ok(())
    }

    /// The standard asks for libjpeg-turbo's upsampling, which the `image` crate only comes near to.
    fn jpeg(&self) -> Result<Picture> {
        let failed = |error| match error {
            JpegError::Unsupported(_) | JpegError::LimitExceeded { .. } => {
                Err(fault!(Unsupported, "the image cannot be decoded: {error}"))
            }
            _ => Ok(Picture::default()),
        };
        let mut decoder = match libjpeg_turbo_rs::Decoder::new(self.bytes) {
            Ok(decoder) => decoder,
            Err(error) => return failed(error),
        };
        self.check_size(decoder.header().height.into(), decoder.header().width.into())?;
        decoder.set_output_format(PixelFormat::Rgb);
        decoder.decode_image().map_or_else(failed, |image| {
            Ok(Picture { height: image.height, width: image.width, rgb: image.data })
        })
    }

    fn jpeg_2000(&self) -> Result<Picture> {
        let Ok(image) = hayro_jpeg2000::Image::new(self.bytes, &DecodeSettings::default()) else {
            return Ok(Picture::default());
        };
        self.check_size(image.height(), image.width())?;
        let order = match image.color_space() {
            ColorSpace::Gray | ColorSpace::Icc { num_channels: 1, .. } => [0, 0, 0],
            ColorSpace::RGB | ColorSpace::Icc { num_channels: 3, .. } => [0, 1, 2],
            _ => return Err(fault!(Unsupported, "the image is neither grey nor RGB")),
        };
        let mut context = DecoderContext::default();
        let Some(samples) = image.decode(&mut context).ok().and_then(|all| all.data_u8().ok())
        else {
            return Ok(Picture::default());
        };
        let pixels = samples.chunks_exact(order[2] + 1 + usize::from(image.has_alpha()));
        let rgb = pixels.flat_map(|pixel| order.map(|channel| pixel[channel])).collect();
        Ok(Picture { height: image.height() as usize, width: image.width() as usize, rgb })
    }

    fn other(&self, format: ImageFormat) -> Result<Picture> {
        let failed = |error| match error {
            ImageError::Unsupported(_) | ImageError::Limits(_) => {
                Err(fault!(Unsupported, "the image cannot be decoded: {error}"))
            }
            _ => Ok(Picture::default()),
        };
        let decoder = match ImageReader::with_format(Cursor::new(self.bytes), format).into_decoder()
        {
            Ok(decoder) => decoder,
            Err(error) => return failed(error),
        };
        let (width, height) = decoder.dimensions();
        self.check_size(height, width)?;
        image::DynamicImage::from_decoder(decoder).map_or_else(failed, |image| {
            let rgb = image.into_rgb8().into_raw();
            Ok(Picture { height: height as usize, width: width as usize, rgb })
        })
    }
}

/// The luma of ITU-R 601, in the fixed point that libjpeg and Pillow use.
fn luma(rgb: &[u8]) -> u8 {
    let weighted = rgb.iter().zip([19595, 38470, 7471]).map(|(&x, weight)| u32::from(x) * weight);
    ((weighted.sum::<u32>() + (1 << 15)) >> 16) as u8
}

impl ImageDecoder {
    fn depth(&self) -> usize {
        if self.channels == Channels::Grey { 1 } else { 3 }
    }
}

impl Operator for ImageDecoder {
    fn read(node: &mut Reader) -> Result<Self> {
        Ok(ImageDecoder { channels: node.choice("pixel_format", CHANNELS)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("ImageDecoder", inputs)
            .set("pixel_format", word_for(self.channels, CHANNELS))
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        dims_of_rank(inputs, 0, 1)?;
        Ok(vec![Fact::new(DType::U8, vec![Dim::unknown(), Dim::unknown(), self.depth().into()])])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let encoded =
            Encoded { bytes: inputs[0].as_slice()?, limit: job.context.most_tensor_bytes };
        let Picture { height, width, rgb: mut pixels } = encoded.decode()?;
        match self.channels {
            Channels::Rgb => {}
            Channels::Bgr => pixels.chunks_exact_mut(3).for_each(<[u8]>::reverse),
            Channels::Grey => pixels = pixels.chunks_exact(3).map(luma).collect(),
        }
        Ok(vec![Tensor::new(&[height, width, self.depth()], pixels)?])
    }
}
