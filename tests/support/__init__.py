"""Servers, Airflow harnesses and builders that the tests share."""
