# Airflow with this provider and its examples, at the versions that the tests run with.
FROM python:3.11-slim-bookworm
WORKDIR /opt/readiness
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY airflow_readiness_provider airflow_readiness_provider
RUN pip install --no-cache-dir --constraint constraints.txt '.[postgres,trino,openlineage]' \
    && rm -r airflow_readiness_provider \
    && useradd --create-home --home-dir /opt/airflow airflow
COPY dags dags
COPY demo demo
USER airflow
