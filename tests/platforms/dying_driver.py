"""Run a command, and kill its whole process group soon after its n-th change to a file: dying_driver.py N DELAY ..."""

import os
import signal
import sys
import threading
from itertools import count

from recsys_spark.cli import main
from recsys_spark.io.storage import ArrowFolder

if __name__ == "__main__":
    fatal, delay, changes = int(sys.argv[1]), float(sys.argv[2]), count(1)

    def watched(change):
        def act(*arguments):
            print("file change", number := next(changes), file=sys.stderr)
            if number == fatal:
                death = threading.Timer(delay, os.killpg, (0, signal.SIGKILL))
                death.start()
                if not delay:
                    death.join()
            return change(*arguments)

        return act

    ArrowFolder.write_bytes, ArrowFolder.delete = watched(ArrowFolder.write_bytes), watched(ArrowFolder.delete)
    main(sys.argv[3:])
