"""A computer and a phone in two network namespaces, which are joined to nothing but each other."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import cv2
import numpy as np
import pytest

from tests.support import finished, python, write
from tests.web.phone import (
    PHONE,
    add,
    colour_server,
    downloaded,
    leaf_file,
    table,
    wait_until_measured,
)

COMPUTER, PHONE_ADDRESS = "192.168.77.1", "192.168.77.2"
STATUSES = """
import json, sys
from tests.support import call
base, _, token = sys.argv[1].partition("?token=")
keys = [{}, {"authorization": "Bearer wrong"}, {"authorization": f"Bearer {token}"}]
print(json.dumps([call(base + "health")[0], *(call(base + "api/model", **key)[0] for key in keys)]))
"""


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


@pytest.fixture(scope="module")
def namespaces():
    """The commands that run a program on the computer, and on the phone."""
    if not shutil.which("ip") or os.geteuid():
        pytest.skip("needs iproute2 and root")
    computer, phone = (f"lesion-{role}-{os.getpid()}" for role in ("computer", "phone"))
    with ExitStack() as made:
        try:
            for name in (computer, phone):
                ip(f"netns add {name}")
                made.callback(ip, f"netns delete {name}")
            ip(f"-n {computer} link add name wifi type veth peer name wifi netns {phone}")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"can't make network namespaces: {error.stderr.decode()}")
        for name, address in ((computer, COMPUTER), (phone, PHONE_ADDRESS)):
            ip(f"-n {name} address add {address}/24 dev wifi")
            ip(f"-n {name} link set dev wifi up")
            ip(f"-n {name} link set dev lo up")
        yield [("ip", "netns", "exec", name) for name in (computer, phone)]


@pytest.fixture(scope="module")
def server(namespaces):
    with colour_server(host="0.0.0.0", under=namespaces[0]) as running:
        first = running.stdout.readline().rstrip("\n")  # a line holds two rows of a square
        rest = [running.stdout.readline().rstrip("\n") for _ in range(len(first) // 2)]
        running.qr_code = [first, *rest]
        yield running


def scanned(lines):
    """What a camera reads from light blocks on a dark terminal."""
    rows = [[letter in lit for letter in line] for line in lines for lit in ("█▀", "█▄")]
    picture = np.kron(np.array(rows, np.uint8) * 255, np.ones((8, 8), np.uint8))
    return cv2.QRCodeDetectorAruco().detectAndDecode(picture)[0]


def test_the_qr_code_holds_the_computer_s_address_and_a_token_that_is_needed(server, namespaces):
    link = scanned(server.qr_code)
    assert link == server.link and link.startswith(f"http://{COMPUTER}:")
    result = finished(python("-c", STATUSES, link, under=namespaces[1]))
    assert json.loads(result.stdout) == [200, 401, 401, 200], result.stderr


def test_a_phone_that_scans_it_makes_a_survey_over_plain_http(
    server, namespaces, browser, tmp_path
):
    chromium = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    )
    script = write(
        tmp_path / "browser", f'#!/bin/sh\nexec {" ".join(namespaces[1])} {chromium} "$@"'
    )
    script.chmod(0o755)
    with browser.browser_type.launch(
        executable_path=script, args=["--disable-gpu", "--no-proxy-server"]
    ) as phone:
        page = phone.new_page(**PHONE)
        page.goto(scanned(server.qr_code))
        assert "token" not in page.url and not page.evaluate("isSecureContext")
        add(page, leaf_file(3), button="#camera")
        wait_until_measured(page, 1)
        page.reload()
        assert table(downloaded(page), "photos.csv")["lesions"].tolist() == [3]
