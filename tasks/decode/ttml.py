"""TTML, for which FFmpeg has no reader. ttconv works out its frames, ticks and nested times."""

import logging
import math
import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from reelmill.tasks.decode.contract import UnusableError
from reelmill.tasks.decode.cues import LONGEST_WITHOUT_END_S, Cue

NAMESPACE = "http://www.w3.org/ns/ttml"
DRAFTS = re.compile(r"http://www\.w3\.org/2006/\d\d/ttaf1")  # DFXP
LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"

logging.getLogger("ttconv").setLevel(logging.CRITICAL + 1)  # it reports each style that it does not know


def is_ttml(text: str) -> bool:
    return text.lstrip().startswith("<") and bool(re.search(r"<(\w+:)?tt[\s>]", text))


def read_ttml(text: str) -> tuple[list[Cue], str | None]:
    """With the language that it declares."""
    from ttconv.imsc.reader import to_model

    if "<!ENTITY" in text:
        raise UnusableError("unreadable", "it defines XML entities, which are not read; export it again")
    text = re.sub(r"<tt(?![^>]*xmlns=)(?=[\s>])", f'<tt xmlns="{NAMESPACE}"', DRAFTS.sub(NAMESPACE, text), count=1)
    try:
        root = ElementTree.fromstring(text.lstrip())
        document = to_model(ElementTree.ElementTree(root))
        body = document and document.get_body()
        return list(_cues(body, 0, math.inf)) if body else [], root.get(LANGUAGE)
    except Exception as error:  # ttconv lets all kinds through
        raise UnusableError("unreadable", f"it is not valid TTML ({error}); export it again") from error


def _cues(element: Any, parent_start_s: float, parent_end_s: float) -> Iterator[Cue]:
    from ttconv import model

    if isinstance(element, model.Br | model.Text):
        return
    start_s = parent_start_s + float(element.get_begin() or 0)
    end_s = parent_end_s if element.get_end() is None else parent_start_s + float(element.get_end())
    if not isinstance(element, model.P):
        for child in element:
            yield from _cues(child, start_s, end_s)
        return
    spans = [child for child in element if isinstance(child, model.Span) and _text(child).strip()]
    if spans and all(span.get_end() is not None for span in spans):  # the times are on its words
        end_s = start_s + float(max(span.get_end() for span in spans))
        start_s += float(min(span.get_begin() or 0 for span in spans))
    yield Cue(start_s, end_s if end_s < math.inf else start_s + LONGEST_WITHOUT_END_S, _text(element))


def _text(element: Any) -> str:
    from ttconv import model

    if isinstance(element, model.Text):
        return re.sub(r"\s+", " ", element.get_text())
    if isinstance(element, model.Br):
        return "\n"
    return "" if isinstance(element, model.Rt | model.Rp | model.Rtc) else "".join(map(_text, element))
