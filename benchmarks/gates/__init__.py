"""Twenty gates on one Parquet file: this package beside Soda, Airflow, pandera and Great Expectations."""
