"""The page, in real Chromium."""

import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from support.tables import read

from reelmill.tasks.search.syntax import split_operators

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, site):
    """Fails on any script error, alert, or request to another server."""
    page = browser.new_page(base_url=site.url)
    mishaps = []
    page.on("pageerror", lambda error: mishaps.append(error))
    page.on("dialog", lambda dialog: mishaps.append(dialog))
    page.on("request", lambda request: request.url.startswith((site.url, "data:")) or mishaps.append(request.url))
    page.goto(f"/?token={site.token}")
    yield page
    page.close()
    assert not mishaps


def clips_shown(page):
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    return page.locator("#results .card").evaluate_all("cards => cards.map(card => card.dataset.clip)")


def names(hits):
    return [f"{hit['video_id']}#{hit['clip']}" for hit in hits]


def test_a_shared_search_asks_for_the_token_and_then_shows_its_results(page, site):
    page.goto("/?q=a+%22dog%22+<b>&per_video=1")
    page.locator("#results .card").first.press("l")
    page.keyboard.press("f")
    expect(page.locator("#chips")).to_contain_text("1 round of feedback")
    shared = page.url
    expected = clips_shown(page)
    page.context.clear_cookies()
    page.click("#show-status")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not this server's token")
    page.get_by_label("Token").fill(f"{site.token} ")
    page.keyboard.press("Enter")
    assert (clips_shown(page), page.url) == (expected, shared)


def test_the_page_reads_quotes_and_operators_as_the_server_does(page):
    page.goto("/?q=a+man+rights:cleared")
    expect(page.locator("#message")).to_contain_text('put it in quotes: "rights:cleared"')
    read_it = "async (q) => { const s = await import('./syntax.js'); return [s.stepsOf(q).length, s.sentenceOf(q)]; }"
    query = 'a sign “like:this >> that” object:"stop sign"@left >>said:hi a 5" nail >> Color:red a 6" one'
    assert page.evaluate(read_it, query) == [3, 'a sign “like:this >> that” a 5" nail a 6" one']
    prose = r"note: at 12:30 T12:30 well:) https://example.org/a:b C:\videos std::map"
    query = f'tags:kitchen {prose} my_step:"two words" like:a.mp4#1'
    on_server, _ = split_operators(query, strict=True, also=["tags", "my_step"])
    assert page.evaluate(read_it, query)[1] == on_server.strip() == prose


def test_a_newcomer_searches_likes_and_shares_by_keyboard(page, site):
    page.goto("/")
    expect(page.locator("input:visible")).to_have_count(1)
    page.keyboard.type("a dog\n")
    expect(page.locator("#results .card")).to_have_count(6)
    first = clips_shown(page)
    assert first == names(site.catalog.search("a dog", per_video=3, per_shot=1))
    expect(page.locator(".name", has_text=site.hostile)).to_have_count(3)
    for key in ("ArrowDown", "ArrowRight", "l", "f"):
        page.keyboard.press(key)
    expect(page.locator("#chips")).to_contain_text("1 round of feedback")
    feedback = [{"liked": first[1], "shown": first}]
    assert (liked := clips_shown(page)) == names(
        site.catalog.search("a dog", per_video=3, per_shot=1, feedback=feedback)
    )
    page.reload()
    assert clips_shown(page) == liked
    page.go_back()
    expect(page.locator("#chips")).to_be_empty()
    assert clips_shown(page) == first
    page.locator("#results .card").nth(2).press("m")
    expect(page.locator("#results .card").first).to_have_attribute("data-clip", first[2])
    expect(page.locator("#chips img")).to_be_visible()
    page.locator("#results .card").first.press("l")
    page.click("#as-map")
    expect(page.locator("#results.map .card").first).to_be_visible()
    expect(page.locator("#rescore")).to_have_text("Search again with 1 like")


@pytest.mark.parametrize("name", ["talks", "old"])
def test_any_format_plays_from_its_moment_and_gives_a_thumbnail(page, name):
    page.goto(f"/?q=a+dog&path={name}&per_video=0")
    page.locator("#results .card", has_text="0:06").click()
    video = page.locator("#video")
    expect(video).not_to_have_js_property("videoWidth", 0)
    source, at_s = video.evaluate("video => [video.src, video.currentTime]")
    assert 6 <= at_s < 20 if name == "talks" else source.endswith("excerpt?start_s=6")
    page.click("#show-summary")
    expect(page.locator("#summary .card").first).to_be_visible()
    page.click("#show-thumbnail")
    expect(page.locator("#thumbnail video")).to_have_js_property("videoWidth", 96)
    with page.expect_download() as download:
        page.click("text=Download gif")
    assert Image.open(download.value.path()).format == "GIF"


def test_the_tools_fit_a_phone_and_work(page, site, tmp_path):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/")
    page.click("#show-tools")
    page.click("#sketch", position={"x": 200, "y": 120})
    expect(page.locator("#chips")).to_contain_text("sketch")
    assert clips_shown(page) == names(site.catalog.search("colour:#d62828@0.8,0.8", per_video=3, per_shot=1))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    Image.new("RGB", (900, 700), "red").save(tmp_path / "red.png")
    page.set_input_files("#picture", tmp_path / "red.png")
    expect(page.locator("#chips")).to_contain_text("your picture")
    assert len(clips_shown(page)) == 6
    page.check("#prompting")
    page.fill("#q", "a zeb")
    expect(page.locator("#prompts img")).to_have_count(2)
    page.click("#prompts button")
    expect(page.locator("#q")).to_have_value("a zebra")
    page.click("#show-status")
    expect(page.locator("#status")).to_contain_text(f"empty {site.hostile}.mp4")


def test_known_item_tasks_are_timed_judged_and_logged(page, site):
    page.goto("/")
    page.click("#show-tools")
    page.click("#visual-task")
    expect(page.locator("#task-scene")).to_have_js_property("videoWidth", 96)
    expect(page.locator("#task-clock")).to_contain_text("4:")
    page.click("#show-tools")
    page.click("#textual-task")
    expect(page.locator("#task-hints li")).to_have_text(["first hint"])
    page.goto("/?q=a+dog&path=old&per_video=0")
    expect(page.locator("#task-hints li")).to_have_count(1)
    page.press("#q", "Enter")
    for moment, verdict in (("0:00", "Wrong: 1"), ("0:04", "Right!")):
        clips_shown(page)
        page.locator("#results .card", has_text=moment).press("s")
        expect(page.locator("#task-state")).to_contain_text(verdict)
    tasks = read(site.folder, "logs/tasks").set_index("kind")
    assert (tasks.wrong.textual, tasks.solved_s.notna().to_dict()) == (1, {"visual": False, "textual": True})
    assert set(read(site.folder, "logs/lists").type) == {"t"}
