"""Great Expectations on pandas."""

import great_expectations as gx
import great_expectations.expectations as e
import pandas as pd

from benchmarks.gates import workload as w


def run(path):
    expectations = [
        *(e.ExpectColumnValuesToNotBeNull(column=name) for name in w.NOT_NULL),
        e.ExpectColumnValuesToBeUnique(column=w.KEY),
        *(
            e.ExpectColumnValuesToBeBetween(column=n, min_value=low, max_value=high)
            for n, (low, high) in w.RANGES.items()
        ),
        *(e.ExpectColumnValuesToBeInSet(column=name, value_set=values) for name, values in w.SETS.items()),
        e.ExpectColumnValuesToMatchRegex(column=w.PATTERN[0], regex=w.PATTERN[1]),
        e.ExpectColumnPairValuesAToBeGreaterThanB(column_A=w.PAIR[0], column_B=w.PAIR[1], or_equal=True),
        e.ExpectTableRowCountToBeBetween(min_value=1),
        e.ExpectColumnSumToBeBetween(column=w.SUM, min_value=1),
        e.ExpectColumnMeanToBeBetween(column=w.MEAN[0], min_value=w.MEAN[1], max_value=w.MEAN[2]),
    ]
    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("files").add_dataframe_asset("orders")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": pd.read_parquet(path)})
    return [each.success for each in batch.validate(gx.ExpectationSuite("orders", expectations=expectations)).results]


w.report(run)
