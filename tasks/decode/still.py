"""An image, read as a video of one clip."""

import numpy as np
from av.video.frame import VideoFrame
from PIL import Image, ImageOps

from reelmill.tasks.decode.container import TOO_LARGE
from reelmill.tasks.decode.contract import MAX_PIXELS, UnusableError

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF", "GIF")


def read_still(path: str) -> tuple[VideoFrame, str]:
    """Upright, on white where it is transparent, with the name of its format."""
    try:
        with Image.open(path, formats=FORMATS) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise UnusableError("too_large", TOO_LARGE)
            image, kind = ImageOps.exif_transpose(stored), str(stored.format).lower()
    except Image.DecompressionBombError as error:
        raise UnusableError("too_large", TOO_LARGE) from error
    except OSError as error:
        raise UnusableError("unreadable", "the image is damaged, or in an unknown format; copy it again") from error
    if image.mode.startswith("I;16"):  # Pillow would clip it to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return VideoFrame.from_ndarray(np.asarray(image.convert("RGB")), "rgb24"), kind
