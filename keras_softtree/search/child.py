"""The program of one chief or worker that `workers.py` starts: `child FOLDER DATA`."""

import os
import sys
import threading
from pathlib import Path

from keras_softtree.search.searching import Search
from keras_softtree.search.tuner import ask_oracle
from keras_softtree.settings import Settings


def _end_with_parent() -> None:
    os.read(0, 1)  # The parent never writes, so this returns when it ends, however it ends.
    os._exit(1)


def main(folder: str, data: str) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    search = Search(folder)
    ask_oracle(
        Path(folder), search.plan(data, Settings()), search.method, search.record["max_trials"]
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
