"""The rows, and the twenty checks that every contender makes on them. Peers import this in their own environments."""

import json
import statistics
import sys
import time

NOT_NULL = ["id", "customer_id", "status", "country", "sku", "quantity", "amount", "created_at", "shipped_at"]
KEY = "id"
RANGES = {"quantity": (1, 100), "amount": (0, 10_000), "discount": (0, 1)}
SETS = {
    "status": ["new", "paid", "packed", "shipped", "returned"],
    "country": ["US", "DE", "FR", "GB", "IN", "JP", "BR", "CA", "AU", "MX", "IT", "ES"],
}
PATTERN = ("sku", "^[A-Z]{2}-[0-9]{4}$")
PAIR = ("shipped_at", "created_at")
MEAN = ("amount", 400, 600)
SUM = "quantity"
CHECKS = len(NOT_NULL) + 1 + len(RANGES) + len(SETS) + 5  # a pattern, a pair, a count, a sum and a mean


def listed(values):
    return ", ".join(f"'{value}'" for value in values)


def rows_query(rows, key):
    """Seeded by the row number. The integer key is shuffled, and the UUID is text, as most producers write it."""
    keys = {"integer": f"(i * 48271) % {rows} + 1000", "uuid": "md5(i::varchar)::uuid::varchar"}

    def pick(values, salt):
        return f"[{listed(values)}][1 + (hash(i + {salt}e9) % {len(values)})::int]"

    return f"""
        select {keys[key]} as id, (hash(i + 1e9) % 1000000)::bigint as customer_id,
            {pick(SETS["status"], 2)} as status, {pick(SETS["country"], 3)} as country,
            'AB-' || (1000 + hash(i + 4e9) % 5000) as sku, (1 + hash(i + 5e9) % 100)::int as quantity,
            (hash(i + 6e9) % 100000) / 100 as amount, (hash(i + 7e9) % 50) / 100 as discount,
            timestamp '2025-09-13' + to_seconds((hash(i + 8e9) % 86400)::int) as created_at,
            created_at + to_hours((hash(i + 9e9) % 72)::int) as shipped_at
        from range({rows}) numbers(i)"""


def peak_mb():
    """This program's own peak. getrusage() would include that of the process that started it."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def report(run):
    """Time `run(path)`, which gives one truth value a check, after one untimed run on a small file."""
    path, warm_up, repeats = sys.argv[1:4]
    small = run(warm_up)
    seconds, passed = [], []
    for _ in range(int(repeats)):
        started = time.perf_counter()
        passed = run(path)
        seconds.append(time.perf_counter() - started)
    found = {"checks": len(passed), "passed": sum(map(bool, passed)), "caught": len(small) - sum(map(bool, small))}
    print(json.dumps({"seconds": statistics.median(seconds), "peak_mb": peak_mb(), **found}))
