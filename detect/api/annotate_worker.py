"""The process behind the annotator's Train. It ends when the annotator does, however that ends."""

import logging
import pickle
import sys
import threading
import time
from contextlib import suppress

import psutil

from detect.core.errors import LesionError
from detect.web.background import FAILURE, end_with_children


def main(annotator_id: int) -> None:
    threading.Thread(target=_end_after, args=(annotator_id,), daemon=True).start()
    arguments = pickle.load(sys.stdin.buffer)  # from the annotator's own pipe
    logging.basicConfig(format="%(message)s")
    logging.getLogger("detect").setLevel(logging.INFO)
    from detect.api.train import train

    try:
        if train(**arguments).info.found_nothing:
            raise LesionError("Its model finds no lesion. Label more photos, or train for longer.")
    except (LesionError, OSError, MemoryError) as error:
        sys.exit(f"{FAILURE}{str(error) or 'out of memory'}")


def _end_after(annotator_id: int) -> None:
    with suppress(psutil.Error):
        annotator = psutil.Process(annotator_id)
        while annotator.is_running() and annotator.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    end_with_children(psutil.Process())


if __name__ == "__main__":
    main(int(sys.argv[1]))
