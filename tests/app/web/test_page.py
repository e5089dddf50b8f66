"""The page, in a real browser. support/browser.py has the switches for Firefox, a proxy and a large catalog."""

import csv
import io
import shutil
import zipfile
from contextlib import contextmanager, nullcontext
from re import compile as pattern

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support.browser import BROWSER, IS_LARGE, IS_PROXIED, launched, proxied, touch
from support.given_metadata import give
from support.made_catalog import add_videos
from support.media import ffmpeg, needs_ffmpeg, write_video
from support.processes import wait_until
from support.tables import read
from support.worded import put_lines

from reelmill.data_catalog.timecode import Timecode
from reelmill.tasks.decode.contract import VideoFacts
from reelmill.tasks.ingest.source_files import SourceFile
from reelmill.tasks.search.index import CODES_FROM_CLIPS
from reelmill.tasks.search.syntax import split_operators

pytestmark = [pytest.mark.skipif(not shutil.which(BROWSER), reason=f"{BROWSER} is not installed"), needs_ffmpeg]
expect.set_options(timeout=30_000)

CLIPS = 12  # of each video that is added
DIM = 32  # of the tiny model
COPIES = CODES_FROM_CLIPS // CLIPS + 1 if IS_LARGE else 12
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": BROWSER != "firefox"}
DESKTOP = {"viewport": {"width": 1280, "height": 720}}
PROMPTS = {"train": "train", "traffic light": '"traffic light"'}
METADATA = """video,rights,programme,year
old.ts,cleared,<b>News</b>,1999
loud.mov,restricted,Nature Hour,2019
0.mp4,cleared,Nature Hour,2020
"""


@pytest.fixture(scope="module", autouse=True)
def _guests_see_metadata():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REELMILL_FIELDS", "*")
        yield


@pytest.fixture(scope="module")
def url(site, tiny):
    """Of the site, with metadata, speech, enough clips to scroll, and a file whose sound browsers lack."""
    silent = write_video(site.root / "silent.mp4", range(40, 40 + CLIPS))
    loud = site.archive / "loud.mov"
    ffmpeg("-i", silent, *"-f lavfi -i sine=d=24 -c:v copy -c:a ac3 -timecode 10:00:00:00".split(), loud)
    (site.archive / "copies").mkdir()
    paths = {f"copy{n}": shutil.copy(silent, site.archive / "copies" / f"{n}.mp4") for n in range(COPIES)}
    real = {
        name: (
            SourceFile(str(site.archive), str(path), path.stat().st_size, path.stat().st_mtime_ns),
            VideoFacts(2.0 * CLIPS, CLIPS, 96, 54, "h264", False, "10:00:00:00" if path == loud else None, 5),
        )
        for name, path in {**paths, "loud": loud}.items()
    }
    random = np.random.default_rng(0)
    store = add_videos(site.folder, tiny, {name: random.normal(size=(CLIPS, DIM)) for name in real}, real=real)
    put_lines(store, "speech", [("loud", 4.2, 5.8, "and now <i>good morning</i> Utrecht", "s:0")])
    give(store, METADATA)
    wait_until(lambda: site.client.get("/api/search?q=rights:restricted").is_success, "the server to see the metadata")
    with proxied(site.url, site.root) if IS_PROXIED else nullcontext(site.url) as url:
        yield url


@pytest.fixture(scope="module")
def visitor(url, site):
    """Opens a page that fails on any script error, alert, or request to another server."""
    with launched() as browser:

        @contextmanager
        def visit(device):
            context = browser.new_context(base_url=url, ignore_https_errors=True, locale="en-US", **device)
            page = context.new_page()
            mishaps = []
            own = url, "data:", "blob:"
            page.on("pageerror", lambda error: mishaps.append(error))
            page.on("dialog", lambda dialog: mishaps.append(dialog))
            page.on("request", lambda request: request.url.startswith(own) or mishaps.append(request.url))
            page.goto(f"./?token={site.token}")
            yield page
            context.close()
            assert not mishaps

        yield visit


@pytest.fixture
def page(visitor):
    with visitor(DESKTOP) as page:
        yield page


@pytest.fixture
def phone(visitor):
    with visitor(PHONE) as page:
        yield page


def clips_shown(page):
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    return page.locator("#results .card").evaluate_all("cards => cards.map(card => card.dataset.clip)")


def names(hits):
    return [f"{hit['video_id']}#{hit['clip']}" for hit in hits]


def search(page, text):
    page.fill("#q", text)
    page.press("#q", "Enter")
    return clips_shown(page)


def back(page):
    """Waits for the step, as a person would."""
    page.evaluate("new Promise(done => { addEventListener('popstate', () => done()); history.back(); })")


def pause_at(page, time_s):
    expect(page.locator("#video")).not_to_have_js_property("videoWidth", 0)
    page.locator("#video").evaluate("(video, time) => { video.pause(); video.currentTime = time; }", time_s)


def wait_for_video(page, condition):
    wait_until(lambda: page.locator("#video").evaluate(f"video => {condition}"), condition, 30)


def posts(page, ending):
    seen = []
    page.on("request", lambda sent: sent.method == "POST" and sent.url.endswith(ending) and seen.append(sent))
    return seen


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_a_shared_search_asks_for_the_token_and_then_shows_its_results(page, site):
    page.goto("./?q=a+%22dog%22+<b>&per_video=1")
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
    page.goto("./?q=a+man+owner:me")
    expect(page.locator("#message")).to_contain_text('put it in quotes: "owner:me"')
    read_it = "async (q) => { const s = await import('./syntax.js'); return [s.stepsOf(q).length, s.sentenceOf(q)]; }"
    query = 'a sign “like:this >> that” object:"stop sign"@left >>said:hi a 5" nail >> Color:red a 6" one'
    assert page.evaluate(read_it, query) == [3, 'a sign “like:this >> that” a 5" nail a 6" one']
    prose = r"note: at 12:30 T12:30 well:) https://example.org/a:b C:\videos std::map"
    query = f'tags:kitchen {prose} my_step:"two words" -rights:a|"b c" like:a.mp4#1'
    on_server, _ = split_operators(query, strict=True, also=["tags", "my_step"], fields=["rights"])
    assert page.evaluate(read_it, query)[1] == on_server.strip() == prose


def test_a_newcomer_searches_likes_and_shares_by_keyboard(page, site):
    page.goto("./")
    expect(page.locator("input:visible")).to_have_count(1)
    page.keyboard.type("a dog\n")
    first = clips_shown(page)
    as_the_page = {"per_video": 3, "per_shot": 1, "top": 1000}
    assert first[:20] == names(site.catalog.search("a dog", **as_the_page))[:20]
    seen = page.locator("#results .card").evaluate_all(
        "cards => cards.filter(card => card.getBoundingClientRect().top < innerHeight).length"
    )
    for key in ("ArrowDown", "ArrowRight", "l", "f"):
        page.keyboard.press(key)
    expect(page.locator("#chips")).to_contain_text("1 round of feedback")
    feedback = [{"liked": first[1], "shown": first[:seen]}]
    assert (liked := clips_shown(page))[:20] == names(site.catalog.search("a dog", feedback=feedback, **as_the_page))[
        :20
    ]
    expect(page.locator("#results .card").first).to_be_focused()
    page.reload()
    assert clips_shown(page) == liked
    back(page)
    expect(page.locator("#chips")).to_be_empty()
    assert clips_shown(page) == first
    page.locator("#results .card").nth(2).press("m")
    expect(page.locator("#results .card").first).to_have_attribute("data-clip", first[2])
    expect(page.locator("#chips img")).to_be_visible()
    expect(page.locator("#results .card").first).to_be_focused()
    page.locator("#results .card").first.press("l")
    page.click("#as-map")
    expect(page.locator("#results.map .card").first).to_be_visible()
    expect(page.locator("#rescore")).to_have_text("Search again with 1 like")
    page.click("#show-tools")
    page.fill("[name=per_video]", "1")
    page.press("[name=per_video]", "Enter")
    expect(page).to_have_url(pattern("per_video=1"))
    expect(page.locator("#rescore")).to_have_text("Search again with 1 like")
    search(page, "a beach")
    expect(page.locator("#chips")).to_be_empty()
    expect(page.locator("#rescore")).to_be_hidden()


@pytest.mark.parametrize("name", ["talks", "old"])
def test_any_format_plays_from_its_moment_and_gives_a_thumbnail(page, name):
    page.goto(f"./?q=a+dog&path={name}&per_video=0")
    page.locator("#results .card", has=page.get_by_text("0:06", exact=True)).click()
    video = page.locator("#video")
    expect(video).not_to_have_js_property("videoWidth", 0)
    wait_for_video(page, "video.currentTime > 6")
    source, at_s = video.evaluate("video => [video.src, video.currentTime]")
    assert 6 <= at_s <= 24
    assert source.startswith("blob:") == (name == "old")
    page.click("#show-summary")
    expect(page.locator("#summary .card").first).to_be_visible()
    page.click("#show-thumbnail")
    expect(page.locator("#thumbnail video")).to_have_js_property("videoWidth", 96)
    with page.expect_download() as download:
        page.click("text=Download gif")
    assert Image.open(download.value.path()).format == "GIF"


def test_a_tap_in_the_middle_of_any_card_plays_it(phone):
    submissions = posts(phone, "submissions")
    touch(phone.locator("#show-tools"))
    touch(phone.locator("#textual-task"))
    expect(phone.locator("#task-hints li")).to_have_count(1)
    for view in ("#as-grid", "#as-map"):
        search(phone, "a dog")
        touch(phone.locator(view))
        first = clips_shown(phone)[0]
        assert fits(phone)
        touch(phone.locator("#results .card").first)
        expect(phone.locator("#context .current")).to_be_visible()
        pause_at(phone, 6.5)
        other = phone.locator(f'#context [data-clip="{first.split("#")[0]}#4"]')
        touch(other)
        expect(phone).to_have_url(pattern("q=a.dog.*play=.*%234$"))
        assert phone.locator("#player").evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")
        touch(phone.locator("#player").get_by_text("Close"))
        expect(phone).not_to_have_url(pattern("play="))
    assert not submissions
    expect(phone.locator(".liked")).to_have_count(0)


def test_a_map_tile_plays_and_its_group_opens(page):
    page.goto("./?q=a+dog&view=map")
    tiles = clips_shown(page)
    page.locator("#results .card").first.click()
    expect(page.locator("#player")).to_be_visible()
    page.keyboard.press("Escape")
    group = page.locator(".group", has_text="clips").first
    size = group.inner_text()
    group.click()
    expect(page.locator("#message")).to_have_text(f"{size} in this group")
    back(page)
    assert clips_shown(page) == tiles


def test_a_double_click_acts_once(page):
    started = posts(page, "tasks")
    submissions = posts(page, "submissions")
    page.click("#show-tools")
    page.dblclick("#textual-task")
    expect(page.locator("#task-hints li")).to_have_count(1)
    search(page, "rights:restricted")
    page.dblclick("#results .submit", delay=200)
    expect(page.locator("#task-state")).to_contain_text("Wrong: 1 submission,")
    assert (len(started), len(submissions)) == (1, 1), [*started, *submissions]


def test_a_sketch_has_no_gaps_stays_in_place_and_goes_with_its_step(page):
    page.click("#show-tools")
    pad = page.locator("#sketch").bounding_box()
    page.mouse.move(pad["x"] + 5, pad["y"] + 5)
    page.mouse.down()
    page.mouse.move(pad["x"] + pad["width"] - 5, pad["y"] + 5)
    page.mouse.up()
    clips_shown(page)
    assert page.locator("#sketch").bounding_box() == pad
    assert page.url.count("d62828") == 8
    page.click("#sketch-clear")
    search(page, "a dog >> a beach")
    page.select_option("#sketch-step", index=1)
    page.click("#sketch")
    expect(page.locator("#chips")).to_contain_text("sketch on step 2")
    search(page, "a dog")
    search(page, "a car >> a road")
    expect(page.locator("#chips")).to_be_empty()


def test_the_tools_fit_a_phone_and_work(phone, site, tmp_path):
    touch(phone.locator("#show-tools"))
    pad = phone.locator("#sketch").bounding_box()
    touch(phone.locator("#sketch"), position={"x": 200, "y": 120})
    expect(phone.locator("#chips")).to_contain_text("sketch")
    expected = site.catalog.search("colour:#d62828@0.8,0.8", per_video=3, per_shot=1, top=1000)
    assert clips_shown(phone)[:10] == names(expected)[:10]
    assert phone.locator("#sketch").bounding_box() == pad
    Image.new("RGB", (900, 700), "red").save(tmp_path / "red.png")
    phone.set_input_files("#picture", tmp_path / "red.png")
    expect(phone.locator("#chips")).to_contain_text("your picture")
    back(phone)
    expect(phone.locator("#chips span")).to_have_text(["sketch"])
    phone.evaluate("history.forward()")
    expect(phone.locator("#chips")).to_contain_text("your picture")
    search(phone, "a dog")
    expect(phone.locator("#chips span")).to_have_text(["sketch"])
    phone.fill("[name=path]", "a_long_folder" * 12)
    phone.press("[name=path]", "Enter")
    expect(phone.locator("#message")).to_contain_text("Nothing was found")
    assert fits(phone)
    touch(phone.locator("#show-status"))
    expect(phone.locator("#status")).to_contain_text(f"empty {site.hostile}.mp4")
    expect(phone.locator("#status time")).to_have_text(pattern(r"\w{3} \d+, 20\d\d, \d+:\d\d"))
    report = phone.get_by_role("link", name="Report").get_attribute("href")
    assert site.client.get(report).is_success


def test_arrow_keys_reach_the_prompts_and_a_phrase_is_quoted(page):
    page.click("#show-tools")
    page.check("#prompting")
    page.fill("#q", "a zeb")
    expect(page.locator("#prompts img")).to_have_count(3)
    # Only a catalog with objects offers phrases.
    offered = [{"word": word, "insert": insert, "hits": []} for word, insert in PROMPTS.items()]
    page.route("**/api/prompts*", lambda route: route.fulfill(json=offered))
    page.fill("#q", "a tra")
    expect(page.locator("#prompts button")).to_have_text(list(PROMPTS))
    page.press("#q", "ArrowDown")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#q")).to_have_value('a "traffic light"')
    assert clips_shown(page)


def test_a_typed_date_is_one_entry_of_the_history_and_can_be_corrected(page):
    page.goto("./?q=a+dog")
    page.click("#show-tools")
    since = page.locator("[name=since]")
    since.press_sequentially("01012026")
    expect(page).to_have_url(pattern("since=2026-01-01"))
    since.click(position={"x": 20, "y": 15})
    page.keyboard.type("03")
    expect(since).to_have_value("2026-03-01")
    expect(page).to_have_url(pattern("since=2026-03-01"))
    back(page)
    expect(page).to_have_url(pattern(r"\?q=a\+dog$"))
    expect(since).to_have_value("")


def test_back_closes_the_player_and_returns_to_where_the_results_were_left(page):
    page.goto("./?q=a+dog&per_video=0&per_shot=0")
    clips_shown(page)
    page.locator("#more").scroll_into_view_if_needed()
    card = page.locator("#results .card").nth(70)
    card.click()
    expect(page.locator("#context .current")).to_be_visible()
    left_at = page.evaluate("scrollY")
    page.click("#player-like")
    back(page)
    expect(page.locator("#player")).to_be_hidden()
    expect(page.locator("#rescore")).to_be_visible()
    card.click()
    page.click("#player-more")
    expect(page.locator("#chips")).to_contain_text("like a clip")
    clips_shown(page)
    expect(page.locator("#results .card").first).to_be_focused()
    assert page.evaluate("scrollY") == 0
    back(page)
    clips_shown(page)
    expect(page.locator("#player")).to_be_hidden()
    assert page.evaluate("scrollY") == left_at > 1000


def test_cards_show_metadata_words_and_timecode_and_fields_filter_with_counts(page, site):
    page.goto("./?q=a+dog&path=talks")
    expect(page.locator(".name", has_text=site.hostile)).to_have_count(3)
    page.goto("./?q=a+dog")
    page.get_by_role("button", name="cleared 2").click()
    expect(page.locator("#q")).to_have_value('a dog rights:"cleared"')
    assert len(clips_shown(page)) == 6
    expect(page.locator("#results .field", has_text="programme: <b>News</b>")).to_have_count(3)
    expect(page.get_by_role("button", name="Nature Hour 1")).to_be_visible()
    page.get_by_role("button", name="restricted 1").click()
    expect(page.get_by_role("button", name="Nature Hour 2")).to_be_visible()
    page.get_by_label("year from").fill("2020")
    page.keyboard.press("Enter")
    expect(page.locator("#q")).to_have_value('a dog rights:"cleared"|"restricted" year:2020..')
    assert len(clips_shown(page)) == 3
    page.locator("#results .card").first.press("m")
    expect(page.locator("#q")).to_have_value('rights:"cleared"|"restricted" year:2020..')
    assert search(page, 'a man said:"good morning"') == ["loud#2"]
    expect(page.locator("#results .timecode")).to_have_text("10:00:04:00")
    expect(page.locator("#results mark")).to_have_text("good morning")
    page.click("#results .card")
    expect(page.locator("#player-fields")).to_contain_text("restricted")
    expect(page.locator("#player-words")).to_contain_text("Utrecht")


def test_the_page_counts_timecode_as_the_catalog_does(page):
    for tag, fps in (("00:59:58;00", 29.97), ("23:59:00:00", 25), ("01:09:59;10", 59.94), (None, 23.976)):
        timecode = Timecode.of(tag, fps)
        count = dict(zip(("rate", "first_frame", "base", "dropped"), timecode.numbers, strict=True))
        frames = range(timecode.first_frame, timecode.first_frame + 40_000, 29)
        label = "async ([times, count]) => { const w = await import('./wording.js'); "
        label += "return times.map(time => w.timecode(time, count)); }"
        labels = page.evaluate(label, [[timecode.time_of(frame) for frame in frames], count])
        assert labels == [timecode.label(frame) for frame in frames]


def test_marked_spans_survive_a_reload_and_download_as_a_list_and_as_cuts(phone):
    phone.goto("./?q=a+dog&play=loud%231")
    expect(phone.locator("#shots .shot").first).to_be_visible()
    for time_s, mark, label in ((2.4, "#mark-in", "10:00:02:02"), (5, "#mark-out", "10:00:05:00")):
        pause_at(phone, time_s)
        expect(phone.locator("#timecode")).to_have_text(label)
        touch(phone.locator(mark))
    touch(phone.locator("#collect"))
    phone.goto("./")
    touch(phone.get_by_role("button", name="Basket (1)"))
    expect(phone.locator("#spans")).to_contain_text("10:00:02:02 to 10:00:05:00, 2.6 s")
    with phone.expect_download() as download:
        touch(phone.get_by_role("button", name="CSV"))
    (event,) = csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))
    assert (event["source_in"], event["source_out"]) == ("10:00:02:02", "10:00:05:00")
    with phone.expect_download() as download:
        touch(phone.get_by_role("button", name="Cut files"))
    with zipfile.ZipFile(download.value.path()) as cuts, av.open(io.BytesIO(cuts.read(*cuts.namelist()))) as cut:
        assert (len(cut.streams.audio), len(list(cut.decode(video=0)))) == (1, 13)
    touch(phone.get_by_role("button", name="Remove"))
    expect(phone.locator("#basket-total")).to_contain_text("empty")


def test_converted_video_has_sound_and_no_gap_and_outlasts_a_busy_server(page):
    page.route("**/segments/1", lambda route: route.fulfill(status=429, headers={"retry-after": "1"}, json={}))
    page.goto("./?q=rights:restricted")
    page.click("#results .card")
    expect(page.locator("#player-note")).to_contain_text("busy")
    page.unroute("**/segments/1")
    page.locator("#video").evaluate("video => { video.playbackRate = 4; }")
    expect(page.locator("#context .current")).to_have_attribute("data-clip", "loud#11")
    wait_for_video(page, "video.ended")
    assert page.locator("#video").evaluate("video => video.mozHasAudio ?? video.webkitAudioDecodedByteCount > 0")
    assert page.locator("#video").evaluate("video => [video.buffered.length, video.played.length]") == [1, 1]
    expect(page.locator("#player-note")).to_have_text("Converted for this browser.")


def test_rendering_ends_though_another_clip_is_chosen(page):
    held = []
    page.route("**/thumbnail.mp4*", lambda route: held.append(route))
    page.goto("./?q=a+dog&path=talks")
    page.locator("#results .card").first.click()
    pause_at(page, 6.5)
    page.click("#show-thumbnail")
    expect(page.locator("#thumbnail")).to_have_text("Rendering…")
    page.click('#context [data-clip$="#4"]')
    held[0].continue_()
    expect(page.locator("#thumbnail video")).to_be_visible()


def test_a_weak_match_and_a_cut_list_of_rejects_say_so(page, site):
    hits = site.client.get("/api/search?q=a+dog").json()
    status = site.client.get("/api/status").json() | {"rejects": {"empty": 150}}
    page.route("**/api/search", lambda route: route.fulfill(json=[hit | {"weak": True} for hit in hits]))
    page.route("**/api/status*", lambda route: route.fulfill(json=status))
    search(page, "a dog")
    expect(page.locator("#weak")).to_be_visible()
    page.click("#show-status")
    expect(page.locator("#status")).to_contain_text("the other 149")


def test_a_task_whose_scene_does_not_load_shows_no_clock(page):
    page.route("**/scene", lambda route: route.fulfill(status=503, json={}))
    page.click("#show-tools")
    page.click("#visual-task")
    expect(page.locator("#task-state")).to_contain_text("could not be loaded")
    expect(page.locator("#task-clock")).to_be_empty()


def test_known_item_tasks_are_timed_judged_and_logged(page, site):
    started = set()
    page.on("request", lambda sent: started.update(pattern("tasks/(\\w+)").findall(sent.url)))
    page.click("#show-tools")
    page.click("#visual-task")
    expect(page.locator("#task-scene")).to_have_js_property("videoWidth", 96)
    expect(page.locator("#task-clock")).to_contain_text("4:")
    page.click("#show-tools")
    page.click("#textual-task")
    expect(page.locator("#task-hints li")).to_have_text(["first hint"])
    page.goto("./?q=a+dog&path=old&per_video=0")
    expect(page.locator("#task-hints li")).to_have_count(1)
    page.press("#q", "Enter")
    for moment, verdict in (("0:00", "Wrong: 1"), ("0:04", "Right!")):
        clips_shown(page)
        page.locator("#results .card", has=page.get_by_text(moment, exact=True)).press("s")
        expect(page.locator("#task-state")).to_contain_text(verdict)
    tasks = read(site.folder, "logs/tasks").query("task_id in @started").set_index("kind")
    assert (tasks.wrong.textual, tasks.solved_s.notna().to_dict()) == (1, {"visual": False, "textual": True})
    assert set(read(site.folder, "logs/lists").query("task_id in @started").type) == {"t"}
