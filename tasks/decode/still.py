"""An image, read as a video of one clip."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

import numpy as np
from av.video.frame import VideoFrame
from PIL import Image, ImageOps, UnidentifiedImageError

from reelmill.tasks.decode import alpha, captured
from reelmill.tasks.decode.container import open_file
from reelmill.tasks.decode.contract import MAX_PIXELS, UnusableError
from reelmill.tasks.decode.exif import read_exif

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF", "GIF", "HEIF")
DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error)


def read_still(file: str | IO[bytes], max_pixels: int = MAX_PIXELS) -> tuple[VideoFrame, str]:
    """Upright, on a backdrop where it is transparent, with the name of its format."""
    image, kind = _upright(file, max_pixels)
    transfer = image.info.get("nclx_profile", {}).get("transfer_characteristics")
    if image.has_transparency_data:
        image = image.convert("RGBA")
        image = alpha.flattened(image, alpha.backdrop_for(image, alpha.STILL_BACKDROPS))
    frame = VideoFrame.from_ndarray(np.asarray(image.convert("RGB")), "rgb24")
    frame.color_trc = transfer or frame.color_trc  # cameras write HDR photos as HEIF
    return frame, kind


def melts_into_white(file: IO[bytes]) -> bool:
    image, _ = _upright(file, MAX_PIXELS)
    return image.has_transparency_data and (
        alpha.backdrop_for(image.convert("RGBA"), alpha.STILL_BACKDROPS) != alpha.WHITE
    )


def captured_at(file: IO[bytes]) -> int | None:
    with _refusing_damage(MAX_PIXELS):
        try:
            return captured.of_photo(read_exif(file))
        except UnidentifiedImageError:
            raise
        except DAMAGE:  # damaged tags do not cost the picture
            return None


def _upright(file: str | IO[bytes], max_pixels: int) -> tuple[Image.Image, str]:
    from pillow_heif import register_heif_opener  # here, so that decoders of video do not load its libraries

    register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)
    with _refusing_damage(max_pixels), ExitStack() as stack:
        source = stack.enter_context(open_file(file)) if isinstance(file, str) else file
        stored = stack.enter_context(Image.open(source, formats=FORMATS))
        if stored.width * stored.height > max_pixels:
            raise Image.DecompressionBombError
        image = ImageOps.exif_transpose(stored)
        kind = str(stored.format).lower()
    if image.mode.startswith("I;16"):  # Pillow would clip it to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image, kind


@contextmanager
def _refusing_damage(max_pixels: int) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Image.DecompressionBombError as error:
        raise UnusableError("too_large", f"it passes the limit of {max_pixels:,} pixels; scale it down") from error
    except DAMAGE as error:
        raise UnusableError("unreadable", "the image is damaged, or in an unknown format; copy it again") from error
