"""Benchmarks of the gates that learn: python -m benchmarks.learning WHAT

flights  anomaly_count() on nycflights13, day by day and under drill; --data holds flights.csv.gz and weather.csv.gz
taxi     within_band(X, 'auto') on NAB's nyc_taxi; --data holds passengers.csv.gz and incidents.json
cost     anomaly_count() on 10M rows, beside twenty gates as one plain query
wide     anomaly_count() on 1,000 columns
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.learning import cost, flights, taxi

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("what", choices=["flights", "taxi", "cost", "wide"])
parser.add_argument("--data", type=Path)
parser.add_argument("--sensitivity", choices=["low", "normal", "high"], default="normal")
parser.add_argument("--verbose", action="store_true", help="also print each alarm")
options = parser.parse_args()
if options.what in ("flights", "taxi") and not options.data:
    parser.error(f"{options.what} needs --data")
with tempfile.TemporaryDirectory() as folder:
    {"flights": flights.run, "taxi": taxi.run, "cost": cost.tall, "wide": cost.wide}[options.what](
        Path(folder), options
    )
