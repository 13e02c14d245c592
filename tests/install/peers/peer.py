"""The Python side of ../languages.rs."""

import sys

import everbloom

role, store = sys.argv[1:3]
keys = (line.removesuffix(b"\n") for line in sys.stdin.buffer)
if role == "add":
    log_size = int(sys.argv[-1]) if sys.argv[-2] == "--max-log-size" else None
    with everbloom.Writer(
        store, mode="create", error_rate=1e-12, capacity=100, max_log_size=log_size
    ) as writer:
        for key in keys:
            writer.add(key)
            if log_size:
                writer.sync()
else:
    with everbloom.Reader(store) as reader:
        for key in keys:
            if key in reader:
                sys.stdout.buffer.write(key + b"\n")
                sys.stdout.buffer.flush()
