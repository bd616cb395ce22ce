"""A convolution is a dense layer with an output for every tap, whose block of outputs is then shifted and added.

So the basis is evaluated once a pixel, the vectors are full even with few channels, and nothing is unfolded beyond
one block of rows in the cache.
"""

from kanopy.kernels.cpu.job import Job, Variant
from kanopy.kernels.cpu.primitives.copies import add_to, copy_to
from kanopy.kernels.cpu.primitives.language import inlined, integers, reals, zeros
from kanopy.kernels.cpu.primitives.simd import Pointer, store


@inlined
def scatter(variant: Variant, job: Job, block: Pointer, row: int, rows: int, group: int, low: int, high: int) -> None:
    """Add a block to those rows of the output that lie from `low` up to `high`."""
    channels = job.outputs // job.taps
    y, done = reals(variant, job.y) + group * channels, 0
    while done < rows:  # one image at a time
        image, pixel = divmod(row + done, job.pixels)
        count, origin = min(rows - done, job.pixels - pixel), image * job.out_pixels
        least = max(low - origin, 0)
        for tap in range(job.taps):
            targets = integers(job.targets) + (tap * job.pixels + pixel)
            source = block + (done * job.pitch + tap * channels)
            for r in range(count):
                if least <= targets[r] < high - origin:
                    add_to(source + r * job.pitch, y + (origin + targets[r]) * job.groups * channels, channels)
        done += count


@inlined
def gather(variant: Variant, job: Job, block: Pointer, row: int, rows: int, group: int) -> None:
    """Fill a block with the cotangent of the output pixel that each tap feeds, or with zero."""
    channels = job.outputs // job.taps
    cotangent, done = reals(variant, job.y) + group * channels, 0
    while done < rows:
        image, pixel = divmod(row + done, job.pixels)
        count, origin = min(rows - done, job.pixels - pixel), image * job.out_pixels
        for r in range(count):
            for tap in range(job.taps):
                target = integers(job.targets)[tap * job.pixels + pixel + r]
                place = block + ((done + r) * job.pitch + tap * channels)
                copy_to(cotangent + (origin + target) * job.groups * channels, place, channels, target >= 0)
            rest = block + ((done + r) * job.pitch + job.outputs)
            store(rest, zeros(variant), -job.outputs % variant.lanes)  # the rest of the last tile
        done += count
