"""Videos with known transitions, spliced from real shots and from photographs under a moving camera."""

import itertools
from dataclasses import dataclass

import av
import numpy as np
from PIL import Image

KINDS = {"cut": 0.6, "dissolve": 0.22, "fade": 0.09, "wipe": 0.09}
LENGTHS = (4, 6, 8, 10, 12, 12, 16, 20, 25, 25, 37, 50)  # of a gradual transition, in frames
BLACK = np.array([16, 128, 128], np.float32)
WHITE = np.array([235, 128, 128], np.float32)


@dataclass(frozen=True)
class Take:
    """One shot of a source."""

    source: str
    frames: list  # of YCbCr images; one, for a photograph


def takes_of(path, starts, size, end=None):
    """`starts` are the first frames of its shots."""
    with av.open(path) as container:
        decoded = itertools.islice(container.decode(video=0), starts[0], end)
        planes = (frame.reformat(*size, "yuv444p").to_ndarray() for frame in decoded)
        frames = [None] * starts[0] + [Image.merge("YCbCr", list(map(Image.fromarray, each))) for each in planes]
    return [Take(str(path), frames[start:stop]) for start, stop in itertools.pairwise([*starts, len(frames)])]


def photograph(path, size):
    return Take(str(path), [Image.open(path).convert("YCbCr").resize((2 * size[0], 2 * size[1]))])


def spliced(takes, size, shots, random, truth):
    """(height, width, 3) YUV frames. `truth` gains each transition's first frame, the next shot's, and its kind."""
    kinds = ["cut", *random.choice(list(KINDS), shots - 1, p=list(KINDS.values())), "cut"]
    lengths = [0 if kind == "cut" else int(random.choice(LENGTHS)) for kind in kinds]
    dressed = _dressing(size, random)
    number = 0
    take = None
    tail = []
    for kind, lead, trail in zip(kinds, lengths, lengths[1:], strict=False):
        others = [other for other in takes if other is not take]
        same_scene = [other for other in others if take and other.source == take.source]
        others = same_scene if same_scene and random.random() < 0.5 else others
        weights = np.sqrt([len(other.frames) for other in others])
        take = others[random.choice(len(others), p=weights / weights.sum())]
        own = int(random.integers(5, 9) if random.random() < 0.1 and not lead + trail else random.integers(20, 110))
        frames = _filmed(take, size, lead, own, trail, random)
        if number:
            truth.append((number, number + lead, str(kind)))
        blend = _blend(kind, size, random)
        for place, before in enumerate(tail):
            yield dressed(blend(before, next(frames), (place + 1) / (lead + 1)))
        yield from map(dressed, itertools.islice(frames, own))
        tail = list(frames)
        number += lead + own


def _filmed(take, size, lead, own, trail, random):
    """The take, to and fro if it is short, perhaps with a drift, a fast pan or a flash."""
    count = lead + own + trail
    is_still = len(take.frames) == 1
    speed = random.choice([1, 1, 1, 2])
    there_and_back = take.frames + take.frames[-2:0:-1]
    first = random.integers(max(1, len(take.frames) - count * speed))
    zoom = np.ones(count)
    centre = np.full((count, 2), 0.5)
    if is_still or random.random() < 0.3:
        zoom = np.linspace(*random.uniform(0.5, 0.7) * np.array([1, 1 + random.uniform(-1, 1) * count / 400]), count)
        centre = np.cumsum(random.normal(0, 0.006, 2) + random.normal(0, random.choice([0, 0.01]), (count, 2)), axis=0)
        centre += random.random(2)
    if own > 30 and random.random() < 0.15:
        zoom = np.full(count, 0.45)
        start = lead + random.integers(4, own - 22)
        across = np.clip((np.arange(count) - start) / random.integers(6, 18), 0, 1)
        centre = np.column_stack([(1 - np.cos(np.pi * across)) / 2, np.full(count, random.random())])
    centre = 1 - np.abs(centre % 2 - 1)  # it turns back at the picture's edge
    flash = np.zeros(count + 8)
    for _ in range(random.choice([0, 1, 3], p=[0.8, 0.15, 0.05]) * (own > 20)):
        shape = [[1], [1, 1], [1, 1, 1], [1, 0.6, 0.35, 0.2, 0.1]][random.integers(4)]
        flash[(at := lead + random.integers(5, own - 10)) : at + len(shape)] = np.multiply(
            shape, random.uniform(0.3, 1)
        )
    for number in range(count):
        frame = there_and_back[(first + number * speed) % len(there_and_back)]
        span = np.array(frame.size) * min(zoom[number], 1)
        corner = (frame.size - span) * centre[number]
        box = (*corner, *np.minimum(corner + span, frame.size))
        picture = np.asarray(frame.resize(size, Image.Resampling.BILINEAR, box), np.float32)
        yield picture + flash[number] * (WHITE - picture) if flash[number] else picture


def _blend(kind, size, random):
    if kind == "dissolve":
        return lambda a, b, share: a + share * (b - a)
    if kind == "fade":
        blank = WHITE if random.random() < 0.25 else BLACK
        return lambda a, b, share: blank + max(0, 2.4 * abs(share - 0.5) - 0.2) * ((a if share < 0.5 else b) - blank)
    y, x = np.indices(size[::-1], np.float32) / size[0]
    radius = np.hypot(x - x.mean(), y - y.mean())
    order = [x, y, x + y, radius, np.abs(x - 0.5)][random.integers(5)] * random.choice([-1, 1])
    order = ((order - order.min()) / np.ptp(order))[..., None]
    return lambda a, b, share: np.where(order < share, b, a)


def _dressing(size, random):
    """Black bars, a logo, and a lower third that comes and goes, as on television."""
    width, height = size
    bars = height // 8 * (random.random() < 0.25)
    has_logo = random.random() < 0.5
    numbers = itertools.count()

    def dressed(picture):
        picture = picture.clip(0, 255).astype(np.uint8)
        picture[:bars] = picture[height - bars :] = BLACK
        if has_logo:
            picture[height // 12 : height // 6, width * 7 // 8 : width * 15 // 16] = WHITE
            if next(numbers) % 331 > 250:
                picture[height * 3 // 4 : height * 11 // 12, width // 12 : width * 3 // 4] = (150, 190, 60)
        return picture

    return dressed


def matched(found, truth):
    """For each true transition, whether one was found: a cut to the frame, and any other if they overlap."""
    left = list(found)
    hits = []
    for start, end, kind in truth:
        near = [f for f in left if (f[1] == end if kind == "cut" else f[0] <= end + 2 and f[1] >= start - 2)]
        hits.append(bool(near))
        if near:
            left.remove(near[0])
    return hits, left
