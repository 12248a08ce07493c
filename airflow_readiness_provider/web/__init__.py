"""The read-only status API, and the page in Airflow's UI."""
