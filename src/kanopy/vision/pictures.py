"""PNG and JPEG files as arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif")
MAX_SIDE = 64  # of the shape that is chosen for a folder; time grows with the pixels
_ORIENTATION = 0x0112  # the EXIF tag; values from 5 up swap the axes


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with path.open("rb") as file:
        try:
            # Browsers save WebP under the name that the page gave it.
            yield Image.open(file, formats=["PNG", "JPEG", "WEBP"])
        except UnidentifiedImageError as error:
            raise ValueError(f"{path} is not a PNG or JPEG picture, or is damaged") from error
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise ValueError(f"{path} cannot be read: {error}") from error


def common_shape(paths: Sequence[Path], side: int | None) -> tuple[int, int, int]:
    """(channels, height, width): colour if any picture has it, and the median size with its longer side as given."""
    sizes, has_colour = [], False
    for path in paths:
        with _opened(path) as picture:
            is_turned = "exif" in picture.info and picture.getexif().get(_ORIENTATION, 1) >= 5
            sizes.append(picture.size if is_turned else picture.size[::-1])
            has_colour |= Image.getmodebase(picture.mode) != "L"
    size = np.median(sizes, axis=0)
    height, width = np.maximum(1, np.round(size * (side or min(size.max(), MAX_SIDE)) / size.max()))
    return 3 if has_colour else 1, int(height), int(width)


def read_pictures(paths: Sequence[Path], shape: Sequence[int]) -> NDArray[Any]:
    """The pictures as a viewer shows them, stretched to one shape: (pictures, channels, height, width), 0 to 255."""
    channels, height, width = shape
    if channels not in (1, 3):
        raise ValueError(f"a picture has 1 or 3 channels, but the model takes {channels}")
    pixels: NDArray[Any] = np.empty((len(paths), height, width, channels), np.uint8)
    for index, path in enumerate(paths):
        with _opened(path) as picture:
            picture.draft(None, (2 * max(height, width),) * 2)  # a large JPEG decodes far quicker at a smaller size
            shown = ImageOps.exif_transpose(picture)
            if shown.mode.startswith("I"):  # 16-bit grey; fractions keep the detail of a dim one
                shown = Image.fromarray(np.asarray(shown, np.float32) / 257)
                pixels = pixels.astype(np.float32, copy=False)
            else:
                shown = _opaque(shown).convert("L" if channels == 1 else "RGB")
            pixels[index] = np.atleast_3d(np.asarray(shown.resize((width, height), Image.Resampling.BILINEAR)))
    return pixels.transpose(0, 3, 1, 2)


def _opaque(picture: Image.Image) -> Image.Image:
    if picture.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture
