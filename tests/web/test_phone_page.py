import random
import re
from collections import Counter
from contextlib import ExitStack
from urllib.parse import urlsplit

import pandas as pd
import pytest

import detect
from detect.web.answers import Answerer
from tests.inference.fakes import ColourDetector
from tests.support import call, serving
from tests.web.annotating import wait_until
from tests.web.phone import (
    PHONE,
    add,
    colour_server,
    downloaded,
    leaf_file,
    table,
    wait_until_measured,
)

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)
UPLOADS = "**/api/predict*"
NO_PHOTO = {"name": "notes.jpg", "mimeType": "image/jpeg", "buffer": b"text"}


@pytest.fixture(scope="module")
def link():
    with colour_server() as server:
        yield server.link


@pytest.fixture
def page(link, new_page):
    return new_page(link, **PHONE)


def test_a_survey_survives_a_reload_and_a_discarded_tab(page, link):
    page.fill("#plot", "7")
    add(page, *(leaf_file(spots) for spots in range(5)))
    wait_until_measured(page, 5)
    summary = page.inner_text("#summary")
    assert re.fullmatch(r"5 photos, 10 lesions, mean severity [\d.]+% \(of 5 photos\)", summary)
    page.reload()
    expect(page.locator("#summary")).to_have_text(summary)
    other = page.context.new_page()
    page.close()
    other.goto(link)
    expect(other.locator("#summary")).to_have_text(summary)
    expect(other.locator("article img").first).to_be_visible()
    assert other.input_value("#plot") == "7"


def test_the_page_opens_and_takes_photos_without_its_server(new_page):
    token = {"LESION_TOKEN": "fixed"}
    with colour_server(env=token) as server:
        page = new_page(server.link, **PHONE)
        add(page, leaf_file())
        wait_until_measured(page, 1)
    address, page = page.url, page.context.new_page()
    page.goto(address)
    add(page, leaf_file(2))
    expect(page.locator("#unsent")).to_contain_text("1 photo unsent. The server can't be reached")
    with colour_server(urlsplit(server.link).port, env=token):
        expect(page.locator("#summary")).to_contain_text("2 photos, 3 lesions")


def test_camera_photos_get_their_own_names_times_and_plots(page):
    for number in range(10):
        if number % 5 == 0:
            page.fill("#plot", f"=P,{number}")
            assert page.input_value("#treatment") == ""
            page.fill("#treatment", f"dose {number}")
        add(page, leaf_file(1 + number % 3, seed=number), button="#camera")
    page.locator("article input[name=plot]").first.fill("mended")
    page.keyboard.press("Enter")
    wait_until_measured(page, 10)
    archive = downloaded(page)
    photos, found = table(archive, "photos.csv"), table(archive, "detections.csv")
    assert photos["filename"].is_unique and pd.to_datetime(photos["taken"]).notna().all()
    assert photos["plot"].tolist() == ["'=P,0"] * 5 + ["'=P,5"] * 4 + ["mended"]
    assert photos["treatment"].tolist() == ["dose 0"] * 5 + ["dose 5"] * 5
    counts = Counter(found.loc[found["class"] == "rust", "filename"])
    assert [counts[name] for name in photos["filename"]] == photos["lesions"].tolist()


def test_an_answer_does_not_interrupt_the_typing_in_its_card(page):
    held = []
    page.route(UPLOADS, lambda route: held.append(route))
    add(page, leaf_file())
    page.focus("article input[name=plot]")
    page.keyboard.type("north ")
    wait_until(lambda: page.wait_for_timeout(20) or held)
    held[0].continue_()
    wait_until_measured(page, 1)
    page.keyboard.type("12")  # and no Enter
    assert table(downloaded(page), "photos.csv")["plot"].tolist() == ["north 12"]


def test_failed_and_unsent_photos_are_counted_and_listed(page):
    add(page, leaf_file(), NO_PHOTO)
    expect(page.locator("#unsent")).to_have_text("1 photo failed.")
    assert "not a photo" in page.inner_text("article .problem")
    page.route(UPLOADS, lambda route: route.abort())
    add(page, leaf_file(2, "late.png"))
    expect(page.locator("#unsent")).to_contain_text("1 photo unsent. 1 photo failed.")
    archive = downloaded(page)
    photos = table(archive, "photos.csv").set_index("filename")
    assert photos["lesions"].isna().tolist() == [False, True, True]
    assert photos.loc["late.png", "note"] == "not measured: not sent yet"
    assert table(archive, "plots.csv")["date"].isna().tolist() == [False, True, True]
    assert "not a photo" in photos.loc["notes.jpg", "note"]
    assert "photos/late.png" in archive.namelist() and "photos/notes.jpg" not in archive.namelist()
    page.unroute(UPLOADS)
    wait_until_measured(page, 2)


def test_a_hung_upload_holds_up_no_other_and_is_sent_again(page):
    page.clock.install()
    page.reload()
    hung = []
    page.route(UPLOADS, lambda route: route.continue_() if hung else hung.append(route))
    add(page, *(leaf_file(spots) for spots in range(4)))
    wait_until_measured(page, 3)
    expect(page.locator("#unsent")).to_have_text("1 photo unsent.")
    page.clock.fast_forward(21_000)
    wait_until_measured(page, 4)


def test_a_photo_sent_twice_is_pointed_out_and_can_be_removed(page):
    add(page, leaf_file(2, "a.png"), leaf_file(2, "A.png"))
    expect(page.locator("article").first).to_contain_text("The same photo as a.png")
    for answer, left in (("Keep", 2), ("Delete", 1)):
        page.locator("text=Remove").first.tap()
        page.tap(f"#question button:text('{answer}')")
        expect(page.locator("article")).to_have_count(left)
    page.reload()
    expect(page.locator("#summary")).to_contain_text("1 photo, 2 lesions")
    assert set(table(downloaded(page), "detections.csv")["filename"]) == {"a.png"}
    page.tap("#clear")
    page.tap("#question .danger")
    expect(page.locator("article")).to_have_count(0)


def test_labels_are_legible_and_a_tap_enlarges_the_picture(page):
    add(page, leaf_file(1, "<b>.png"))
    tag = page.locator("article .tag")
    expect(tag).to_have_text("rust 0.90")
    assert tag.bounding_box()["height"] >= 16
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.tap("text=Show measured areas")
    expect(tag).to_have_count(0)
    assert page.locator("article path").count() == 2  # the leaf and its lesion
    page.tap("article .picture")
    assert page.locator("#view img").bounding_box()["width"] > 2 * 375
    page.tap("#close")
    expect(page.locator("#viewer")).to_be_hidden()


def test_a_wrong_token_gets_a_page_and_a_new_one_keeps_the_survey(new_page):
    with colour_server(env={"LESION_TOKEN": "first"}) as server:
        page = new_page(server.link.replace("first", "wrong"), **PHONE)
        assert "Scan the QR code" in page.inner_text("body") and "{" not in page.content()
        page.goto(server.link)
        add(page, leaf_file())
        wait_until_measured(page, 1)
    with colour_server(urlsplit(server.link).port, env={"LESION_TOKEN": "second"}) as server:
        add(page, leaf_file(2))
        expect(page.locator("#unsent")).to_contain_text("1 photo unsent. The server has a new link")
        scanned = page.context.new_page()
        scanned.goto(server.link)
        for tab in (scanned, page):
            expect(tab.locator("#summary")).to_contain_text("2 photos, 3 lesions")


def test_a_survey_is_measured_again_by_a_server_with_other_settings(new_page):
    with colour_server() as server:
        page = new_page(server.link, **PHONE)
        add(page, leaf_file(3))
        expect(page.locator("#summary")).to_contain_text("3 lesions")
    with colour_server(urlsplit(server.link).port, min_score=0.92):
        add(page, leaf_file(2))
        expect(page.locator("#summary")).to_contain_text("2 photos, 0 lesions")
        expect(page.locator("#unsent")).to_be_hidden()


def test_a_model_of_whole_leaves_counts_no_lesions(new_page):
    purpose = "Boxes <b>whole</b> leaves."
    with colour_server(info={"counts_lesions": False, "purpose": purpose}) as server:
        page = new_page(server.link, **PHONE)
        add(page, leaf_file(3))
        wait_until_measured(page, 1)
        assert page.inner_text("#purpose") == purpose
        assert "rust: 3 boxed" in page.inner_text("article")
        assert not re.search("lesion|%", page.inner_text("#summary") + page.inner_text("article"))
        assert "lesions" not in table(downloaded(page), "photos.csv")
        _, answer = call(f"{server.link}api/predict?measure=true", leaf_file()["buffer"])
        assert answer["severity"]["lesions"] is answer["severity"]["percent_leaf_area"] is None


def test_field_diseases_is_served_as_its_card_says():
    about = Answerer(detect.load_model("field-diseases"), "field-diseases", None, None).about
    assert about.purpose and not about.counts_lesions


@pytest.mark.parametrize("plots", [("A", "b"), ("", "")])
def test_measure_and_annotate_take_the_download_as_it_is(plots, page, new_page, tmp_path):
    for spots, plot in enumerate(plots, 1):
        page.fill("#plot", plot)
        add(page, leaf_file(spots), leaf_file(0, f"=葉 {spots}?.png", seed=spots))
    wait_until_measured(page, 4)
    downloaded(page).extractall(survey := tmp_path / "survey")
    result = detect.measure(ColourDetector(), survey, tmp_path / "out", plots=survey / "plots.csv")
    columns = ["lesions", "percent_leaf_area", "leaf_area_px", "plot", "date"]
    ours, theirs = (
        pd.read_csv(path, encoding="utf-8-sig").sort_values("lesions")[columns].values.tolist()
        for path in (survey / "photos.csv", result.folder / "photos.csv")
    )
    assert result.table("plots")["photos"].sum() == 4
    if not any(plots):
        return
    assert sorted(ours) == sorted(theirs)
    with serving("annotate", survey, "--no-browser") as annotator:
        expect(new_page(annotator.link).locator("#name")).to_contain_text(".png")
    with pytest.raises(detect.LesionError):  # the model's own tables never pass for labels
        detect.load_dataset(survey)


def test_the_download_may_leave_out_the_photos(page):
    add(page, leaf_file())
    wait_until_measured(page, 1)
    page.uncheck("#with-photos")
    tables = {"photos.csv", "leaves.csv", "lesions.csv", "detections.csv", "plots.csv"}
    assert set(downloaded(page).namelist()) == tables


@pytest.mark.slow
def test_200_photos_through_mishaps_end_in_the_tables_once_each(new_page):
    steps, network, mishaps = random.Random(0), random.Random(1), Counter()

    def interfere(route):
        [mishap] = network.choices(["none", "dropped", "answer lost", "hung"], [86, 6, 6, 2])
        mishaps[mishap] += 1
        if mishap == "none":
            route.continue_()
        elif mishap != "hung":
            if mishap == "answer lost" and server.poll() is None:
                call(route.request.url, leaf_file()["buffer"])
            route.abort()

    with ExitStack() as running:
        server = running.enter_context(colour_server())
        page = new_page(server.link, **PHONE)
        page.route(UPLOADS, interfere)
        expected = []
        for batch in range(40):
            plot, counts = f"P{batch // 4}", [steps.randrange(6) for _ in range(5)]
            page.fill("#plot", plot)
            add(page, *(leaf_file(n, seed=len(expected) + at) for at, n in enumerate(counts)))
            expected += [[plot, count] for count in counts]
            if batch == 18:
                running.close()
            elif batch == 22:
                server = running.enter_context(colour_server(urlsplit(server.link).port))
            elif steps.random() < 0.3 and server.poll() is None:
                mishaps["reload"] += 1
                page.reload()
                expect(page.locator("article")).to_have_count(len(expected))
        page.clock.install()  # so that the last hung uploads needn't take their 20 s
        page.reload()
        for _ in range(100):
            page.wait_for_timeout(2000)
            if page.locator("article.done").count() == 200:
                break
            page.clock.fast_forward(21_000)
        archive = downloaded(page)
    assert min(mishaps[kind] for kind in ("dropped", "answer lost", "hung", "reload")) >= 2
    photos = table(archive, "photos.csv")
    assert photos[["plot", "lesions"]].values.tolist() == expected and photos["filename"].is_unique
    names = photos["filename"].tolist()
    assert table(archive, "plots.csv")["filename"].tolist() == names
    assert table(archive, "detections.csv").query("`class` == 'leaf'")["filename"].tolist() == names
    assert len({archive.read(f"photos/{name}") for name in names}) == 200
