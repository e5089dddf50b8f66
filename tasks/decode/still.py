"""An image, read as a video of one clip."""

import warnings
from typing import IO

import numpy as np
from av.video.frame import VideoFrame
from PIL import Image, ImageOps

from reelmill.tasks.decode.container import open_file
from reelmill.tasks.decode.contract import MAX_PIXELS, UnusableError

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF", "GIF")


def read_still(file: str | IO[bytes], max_pixels: int = MAX_PIXELS) -> tuple[VideoFrame, str]:
    """Upright, on white where it is transparent, with the name of its format."""
    too_large = f"it passes the limit of {max_pixels:,} pixels; scale it down"
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(open_file(file) if isinstance(file, str) and "://" in file else file, formats=FORMATS) as stored,
        ):
            if stored.width * stored.height > max_pixels:
                raise UnusableError("too_large", too_large)
            image, kind = ImageOps.exif_transpose(stored), str(stored.format).lower()
    except Image.DecompressionBombError as error:
        raise UnusableError("too_large", too_large) from error
    except (OSError, ValueError, SyntaxError) as error:
        raise UnusableError("unreadable", "the image is damaged, or in an unknown format; copy it again") from error
    if image.mode.startswith("I;16"):  # Pillow would clip it to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return VideoFrame.from_ndarray(np.asarray(image.convert("RGB")), "rgb24"), kind
