import io
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import pandas as pd
import pytest
from PIL import Image

import detect
from detect.core.outline import Outline
from detect.web.server import Server
from detect.web.serving import MAX_WAITING
from tests.support import call, lesion, serving
from tests.web.phone import colour_server, leaf_file

MODEL = "coffee-lesions"


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with serving("serve", MODEL, cwd=folder, env={"TMPDIR": str(folder)}) as server:
        yield server.link
        assert not list(folder.iterdir())  # no upload was kept


@pytest.fixture
def leaf(leaves):
    return leaves / "test/synthetic-leaf-000.jpg"


def test_clients_get_the_boxes_of_the_command_line_while_others_send_rubbish(
    link, leaves, tmp_path
):
    table = detect.predict(MODEL, leaves / "test", tmp_path, draw=False).table().dropna()
    Image.new("1", (9000, 9000)).save(huge := io.BytesIO(), "PNG")
    paths = sorted((leaves / "test").glob("*.jpg"))
    rubbish = {
        b"": 422,
        b"not a photo": 422,
        paths[0].read_bytes()[:900]: 422,
        huge.getvalue(): 413,
    }
    bodies = [body for path in paths for body in (path.read_bytes(), *rubbish)]
    with ThreadPoolExecutor(16) as pool:
        answers = dict(
            zip(
                bodies,
                pool.map(lambda body: call(f"{link}api/predict?filename=x.jpg", body), bodies),
                strict=True,
            )
        )
    for path in paths:
        rows = [
            [row["label"], row["score"], *row["box"]]
            for row in answers[path.read_bytes()][1]["detections"]
        ]
        assert rows == table[table["filename"] == path.name].iloc[:, 1:].values.tolist()
    for body, status in rubbish.items():
        assert answers[body][0] == status and answers[body][1]["detail"].startswith("x.jpg: ")


def test_a_form_s_file_is_measured(link, leaf):
    head = b'--edge\r\nContent-Disposition: form-data; name="photo"; filename="my leaf.jpg"\r\n\r\n'
    form = {"content_type": "multipart/form-data; boundary=edge"}
    status, answer = call(
        f"{link}api/predict?measure=true", head + leaf.read_bytes() + b"\r\n--edge--\r\n", **form
    )
    assert (status, answer["filename"]) == (200, "my leaf.jpg") and answer["severity"][
        "percent_leaf_area"
    ] > 0
    assert call(f"{link}api/predict", b"no form", **form)[0] == 400
    assert call(f"{link}api/predict?min_score=2", leaf.read_bytes())[0] == 422


def test_limits_answer_413_and_429(link, leaf):
    assert call(f"{link}api/predict", b"", content_length="50000001")[0] == 413
    assert call(f"{link}api/predict", bytes(50_000_001))[0] == 413
    assert (
        call(f"{link}api/predict", iter([bytes(10**6)] * 51))[0] == 413
    )  # in chunks, with no stated length
    Image.new("1", (1, 10**6)).save(thin := io.BytesIO(), "PNG")
    assert call(f"{link}api/predict", thin.getvalue())[0] == 413
    address = urlsplit(link)
    with ExitStack() as stack:
        for _ in range(MAX_WAITING):
            stalled = stack.enter_context(
                socket.create_connection((address.hostname, address.port))
            )
            stalled.sendall(
                b"POST /api/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
            )
        assert 429 in (call(f"{link}api/predict", leaf.read_bytes())[0] for _ in range(50))
        assert call(f"{link}health") == (200, {"status": "ok"})
    assert 200 in (call(f"{link}api/predict", leaf.read_bytes())[0] for _ in range(50))


def test_other_sites_are_refused(link):
    for headers in (
        {"host": "rebound.example"},
        {"origin": "http://other.example"},
        {"origin": "null"},
        {"sec_fetch_site": "cross-site"},
    ):
        assert call(f"{link}api/model", **headers)[0] == 403
    assert call(f"{link}api/model", origin=link.rstrip("/"))[0] == 200


def test_a_port_in_use_is_a_clear_error(link):
    result = lesion("serve", MODEL, "--port", urlsplit(link).port)
    assert result.returncode == 1 and "choose another --port" in result.stderr


def test_only_loopback_goes_without_a_token(monkeypatch):
    class Bound:  # so that no test listens on a real network
        def __init__(self, host, _ports):
            self.getsockname = lambda: (host, 8000)

    monkeypatch.setattr("detect.web.server._listening", Bound)
    assert Server("127.0.0.1", 0, 0).token is None
    tokens = {Server(host, 0, 0).link.partition("?token=")[2] for host in ("0.0.0.0", "192.0.2.1")}
    assert len(tokens) == 2 and min(map(len, tokens)) > 20


def test_a_token_guards_all_but_the_health_check(classifier, class_folders, new_page):
    with serving("serve", classifier.path, env={"LESION_TOKEN": "open-sesame"}) as server:
        base = server.link.partition("?")[0]
        assert [call(base + path)[0] for path in ("", "api/model", "?token=wrong", "health")] == [
            401,
            401,
            401,
            200,
        ]
        assert call(f"{base}api/model", authorization="Bearer open-sesame")[0] == 200
        page = new_page(server.link)
        page.wait_for_selector("text=knows")
        page.set_input_files("#files", class_folders / "test/rust/0.png")
        assert page.text_content("article h2") == "rust" and page.url == base


def test_the_figures_are_those_of_measure(link, leaf, tmp_path):
    detect.measure(MODEL, leaf, tmp_path, draw=False)
    query = f"filename={leaf.name}&measure=true&report=true"
    _, answer = call(f"{link}api/predict?{query}", leaf.read_bytes())
    assert set(answer["pictures"]) == {"drawn", "areas"}
    for name in ("photos.csv", "leaves.csv", "lesions.csv"):
        served = pd.read_csv(io.StringIO("".join(answer["tables"][name])))
        pd.testing.assert_frame_equal(served, pd.read_csv(tmp_path / name), atol=1e-3)


def test_outlines_are_given_and_organs_are_not_counted():
    Image.new("RGB", (9, 9)).save(
        pages := io.BytesIO(),
        "TIFF",
        append_images=[Image.new("RGB", (9, 9), "red")],
        save_all=True,
    )
    with colour_server() as server:
        _, answer = call(f"{server.link}api/predict?measure=true", leaf_file(2)["buffer"])
        status, refusal = call(f"{server.link}api/predict", pages.getvalue())
    assert status == 422 and "holds 2 photos" in refusal["detail"]
    assert answer["counts"] == {"rust": 2} and answer["severity"]["lesions"] == 2
    assert [row.get("organ", False) for row in answer["detections"]] == [True, False, False]
    for row in answer["detections"]:
        assert Outline(row["outline"]).bounds.tolist() == row["box"]


def test_the_api_is_described(link, new_page):
    page = new_page(f"{link}docs")
    page.wait_for_selector("text=POST /api/predict")
    assert "outline" in page.inner_text("#reference")
