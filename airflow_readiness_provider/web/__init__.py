"""The API, and the page in Airflow's UI."""
