"""One use case a file, over the ports. Nothing here imports Airflow or an adapter."""
