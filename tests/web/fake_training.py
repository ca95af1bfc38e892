"""The annotator's worker with a stand-in for `train`, which the minutes ask to succeed or not."""

import shutil
import sys
import time
import types

from detect.api import annotate_worker
from detect.model_file import find_model

SUCCEEDS, FINDS_NOTHING = 1, 2


def train(data, out, minutes, **_):
    (out / "photos.txt").write_text(
        " ".join([*(photo.name for photo in data.photos), *data.classes])
    )
    if minutes not in (SUCCEEDS, FINDS_NOTHING):
        time.sleep(60)
    shutil.copy(find_model("coffee-lesions"), out / "best.safetensors")
    return types.SimpleNamespace(info=types.SimpleNamespace(found_nothing=minutes == FINDS_NOTHING))


if __name__ == "__main__":
    sys.modules["detect.api.train"] = types.SimpleNamespace(train=train)
    annotate_worker.main(int(sys.argv[1]))
