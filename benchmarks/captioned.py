"""Footage with captions drawn over it, and slides, each with its truth. It needs the Noto and Liberation fonts."""

import json
import random
from pathlib import Path

import av
from PIL import Image, ImageDraw, ImageFont

FONTS = Path("/usr/share/fonts")
LATIN_FONTS = {
    "tuning": ["LiberationSans-Regular.ttf", "NotoSerif-Bold.ttf", "DejaVuSansMono.ttf", "NotoSans-Italic.ttf"],
    "held out": [
        "DejaVuSans.ttf",
        "DejaVuSans-Bold.ttf",
        "DejaVuSerif.ttf",
        "LiberationSerif-Italic.ttf",
        "LiberationSansNarrow-Bold.ttf",
        "LiberationMono-Regular.ttf",
    ],
}
CJK_FONTS = {"tuning": ["NotoSansCJK-Bold.ttc"], "held out": ["NotoSansCJK-Regular.ttc", "NotoSerifCJK-Bold.ttc"]}
WORDS = {
    "tuning": {
        "latin": "Harbour Office Maria Okonkwo Weather Council Bridge closed until Friday Platform Director LIVE "
        "Zürich São Paulo Engineer northern BREAKING market Dr. Lindqvist Café report",
        "chinese": "北京 新闻 天气 预报 交通 大学 教授 今天 市场 记者",
        "japanese": "東京 ニュース 天気 さくら 駅前 大学 きょう カメラ 会議",
    },
    "held out": {
        "latin": "Network Rail Route Minister Aisha Rahman Station opens tomorrow Quarterly results EXCLUSIVE Kraków "
        "Málaga Müller Professor valley flooding Gate Tunnel François village Museum",
        "chinese": "上海 铁路 开通 经济 医院 会议 明天 博物馆 工程师 现场",
        "japanese": "大阪 ホテル 新幹線 ありがとう 速報 空港 あした テレビ 選手",
    },
}
SIZES = (1 / 40, 1 / 32, 1 / 26, 1 / 20, 1 / 15, 1 / 10)  # of the frame's height
STYLES = ("band", "outline", "shadow", "light band")


def font_named(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(next(FONTS.rglob(name)), size)


def make_captioned(source: Path, target: Path, part: str, seconds: float) -> list[dict]:
    """A caption stays for 2 to 6 s, and the next comes within 2 s."""
    if (truth := target.with_suffix(".json")).exists():
        return json.loads(truth.read_text())
    chance = random.Random(f"{part} {source.name}")
    with av.open(source) as given:
        stream = given.streams.video[0]
        size = stream.codec_context.width, stream.codec_context.height
        captions = []
        start_s = 1.0
        while (end_s := start_s + chance.uniform(2, 6)) < seconds:
            layer, facts = _caption(chance, part, size)
            captions.append((layer, {**facts, "start_s": start_s, "end_s": end_s}))
            start_s = end_s + chance.choice([0, chance.uniform(0, 2)])

        def pictures():
            for frame in given.decode(stream):
                if frame.time >= seconds:
                    return
                picture = frame.to_image()
                for layer, facts in captions:
                    if facts["start_s"] <= frame.time < facts["end_s"]:
                        picture.paste(layer, mask=layer)
                yield picture

        _encode(pictures(), target, size, stream.average_rate)
    truth.write_text(json.dumps([facts for _, facts in captions]))
    return json.loads(truth.read_text())


def make_slides(target: Path, part: str, slides: int) -> list[dict]:
    """Each is up for 6 s, and differs from the last in one digit of one line."""
    chance = random.Random(part)
    size = 1280, 720
    fonts = [font_named(chance.choice(LATIN_FONTS[part]), height) for height in (48, 28, 20, 16)]
    labels = [" ".join(chance.sample(WORDS[part]["latin"].split(), 3)) for _ in fonts]
    numbers = [list("5187") for _ in fonts]
    pictures = []
    truth = []
    for slide in range(slides):
        changed = slide % len(fonts)
        place = chance.randrange(4)
        alike = {"5": "6", "6": "8", "8": "3", "3": "9", "9": "0", "0": "8", "1": "7", "7": "1"}
        numbers[changed][place] = alike[numbers[changed][place]]
        lines = [f"{label} {''.join(number)}" for label, number in zip(labels, numbers, strict=True)]
        pictures += [picture := Image.new("RGB", size, "white")] * 60
        for row, (line, font) in enumerate(zip(lines, fonts, strict=True)):
            ImageDraw.Draw(picture).text((60, 80 + 150 * row), line, "#333", font)
        truth.append({"text": lines[changed], "start_s": 6 * slide, "end_s": 6 * slide + 6})
    if not target.exists():
        _encode(pictures, target, size, 10)
    return truth


def _caption(chance: random.Random, part: str, size: tuple[int, int]) -> tuple[Image.Image, dict]:
    width, height = size
    script = chance.choice(["latin", "latin", "latin", "chinese", "japanese"])
    name = chance.choice((LATIN_FONTS if script == "latin" else CJK_FONTS)[part])
    font = font_named(name, max(14, round(height * chance.choice(SIZES))))
    words = chance.sample(WORDS[part][script].split(), chance.randint(2, 4))
    words += [str(chance.randrange(10, 9999))] * (chance.random() < 0.4)
    while font.getlength(text := (" " if script == "latin" else "").join(words)) > 0.9 * width:
        words.pop(0)
    left = chance.uniform(0.03 * width, 0.97 * width - font.getlength(text))
    top = chance.choice([0.08, 0.45, 0.75, 0.8]) * height
    layer = Image.new("RGBA", size)
    draw = ImageDraw.Draw(layer)
    style = chance.choice(STYLES)
    if "band" in style:
        box = draw.textbbox((left, top), text, font)
        band = (240, 240, 235, 255) if style == "light band" else (10, 20, 70, 170)
        draw.rectangle((box[0] - 12, box[1] - 8, box[2] + 12, box[3] + 8), band)
    if style == "shadow":
        draw.text((left + 2, top + 2), text, "black", font)
    ink = "#202020" if style == "light band" else chance.choice(["white", "white", "yellow"])
    draw.text((left, top), text, ink, font, stroke_width=2 * (style == "outline"), stroke_fill="black")
    return layer, {"text": text, "script": script, "font": name, "size": font.size, "style": style}


def _encode(pictures, target: Path, size: tuple[int, int], rate) -> None:
    with av.open(target, "w") as out:
        stream = out.add_stream("libx264", rate, {"preset": "veryfast", "crf": "23"})
        stream.codec_context.width, stream.codec_context.height = size
        for picture in pictures:
            out.mux(stream.encode(av.VideoFrame.from_image(picture)))
        out.mux(stream.encode())
