"""The flights demo: real data, laid out as producers would, and run through Airflow."""
