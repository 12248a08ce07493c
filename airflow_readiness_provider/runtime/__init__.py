"""What a running Airflow task knows, in the terms of the model."""
